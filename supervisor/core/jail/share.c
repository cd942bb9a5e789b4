#include "supervisor/core/jail/share.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "lib/file.h"

#define WEIGHT_PER_CPU 100
#define DISKS_MAX 8
#define NUMBER_SIZE 24

/*
 * io.cost hands out a disk's time by weight, and needs to know how much there is. It starts from a
 * quick SSD, and scales that down while requests queue or are slow, and up while they wait only for
 * io.cost. Its own guess takes a virtual disk for one that spins, and would hold back the first work.
 */
#define COST_MODEL                                                                 \
	"ctrl=user model=linear rbps=2000000000 rseqiops=200000 rrandiops=200000 " \
	"wbps=2000000000 wseqiops=200000 wrandiops=200000"
#define COST_TARGETS "ctrl=user rpct=90 rlat=50000 wpct=90 wlat=50000 min=2 max=2000"

static struct disk_share in_force;
static char disks[DISKS_MAX][NUMBER_SIZE]; /* each as MAJOR:MINOR */
static size_t disk_count;

static bool has(int dir, const char *name)
{
	return faccessat(dir, name, F_OK, 0) == 0;
}

/* A change waits for the disk's requests in flight. */
static int set_weighing(int sysfs, const char *disk, bool fair)
{
	int r = fair ? file_set(sysfs, "fs/cgroup/io.cost.model", "%s " COST_MODEL, disk) : 0;

	return r     ?:
		       file_set(sysfs, "fs/cgroup/io.cost.qos", "%s enable=%d " COST_TARGETS, disk,
				fair);
}

/*
 * Cgroups know only whole disks. Of a dm-crypt device they take limits and no weights, and the disk
 * below it sees every write as the kernel's own.
 */
static int add_disk(int sysfs, const char *path, bool fair)
{
	cleanup_close int device = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char *disk = disks[disk_count];

	if (device < 0)
		return -errno;

	int r = file_read_line(device, has(device, "partition") ? "../dev" : "dev", disk,
			       NUMBER_SIZE);

	if (r < 0)
		return r;
	disk_count++;
	return fair == in_force.fair || has(device, "dm") ? 0 : set_weighing(sysfs, disk, fair);
}

int share_disks(const char *sysfs, const struct disk_share *share, struct error *err)
{
	cleanup_close int dir = open(sysfs, O_PATH | O_DIRECTORY | O_CLOEXEC);
	__attribute__((cleanup(globfree))) glob_t found = { 0 };
	char pattern[PATH_MAX];
	int r = 0;

	snprintf(pattern, sizeof(pattern), "%s/fs/btrfs/*/devices/*", sysfs);
	disk_count = 0;
	if (glob(pattern, 0, NULL, &found) != 0)
		r = fail(err, -ENODEV, "share the state's disks: there are none at %s", pattern);
	for (size_t i = 0; i < MIN(found.gl_pathc, DISKS_MAX); i++) {
		int added = add_disk(dir, found.gl_pathv[i], share->fair);

		if (added < 0)
			r = fail(err, added, "share %s: %s", found.gl_pathv[i], strerror(-added));
	}
	in_force = *share;
	return r;
}

static const char *limit_text(uint64_t limit, char text[NUMBER_SIZE])
{
	snprintf(text, NUMBER_SIZE, "%llu", (unsigned long long)limit);
	return limit > 0 ? text : "max";
}

static int set_limits(int cgroup, const struct disk_share *share)
{
	char texts[2][NUMBER_SIZE];
	const char *bytes = limit_text(share->bytes_per_s, texts[0]);
	const char *operations = limit_text(share->operations_per_s, texts[1]);
	int r = 0;

	for (size_t i = 0; r == 0 && i < disk_count; i++)
		r = file_set(cgroup, "../io.max", "%s rbps=%s wbps=%s riops=%s wiops=%s", disks[i],
			     bytes, bytes, operations, operations);
	return r;
}

static bool has_limits(void)
{
	return in_force.bytes_per_s > 0 || in_force.operations_per_s > 0;
}

int share_limit_disk(int cgroup, struct error *err)
{
	int r = set_limits(cgroup, &in_force);

	return r < 0 ? fail(err, r, "limit its use of the disk: %s", strerror(-r)) : 0;
}

int share_begin(int cgroup, uint64_t memory_bytes, struct error *err)
{
	/* Without it, only its cache is at risk. */
	file_set(cgroup, "../memory.min", "%llu", (unsigned long long)memory_bytes);
	return has_limits() ? share_limit_disk(cgroup, err) : 0;
}

void share_end(int cgroup)
{
	/* The cgroup stays, and so does the cache that it was charged for. */
	file_set(cgroup, "../memory.min", "0");
	if (has_limits())
		set_limits(cgroup, &(struct disk_share){ 0 });
}

bool share_ran_out(int cgroup, uint32_t index)
{
	static const char key[] = "\noom_kill ";
	static uint64_t seen[SLOTS_MAX]; /* the count includes the slot's earlier vmms */
	cleanup_buf struct buf events = BUF_INIT(KIB);

	if (file_read(cgroup, "memory.events", &events) < 0 || buf_put_string(&events, "") < 0)
		return false;

	const char *line = strstr((const char *)events.data, key);
	uint64_t before = seen[index];

	seen[index] = line ? strtoull(line + strlen(key), NULL, 10) : before;
	return seen[index] > before;
}

void share_set_cpu(int cgroup, uint32_t cpus, bool idle)
{
	/* An idle cgroup takes no weight, and forgets the one that it had. */
	file_set(cgroup, "../cpu.idle", "%d", idle);
	if (!idle)
		file_set(cgroup, "../cpu.weight", "%u", cpus * WEIGHT_PER_CPU);
}
