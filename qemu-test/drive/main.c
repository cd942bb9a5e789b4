/*
 * usage: drive VMM ACTION [COUNT]
 * Runs on the benchmark's node, in a directory on its state disk, and measures kiln's vmm or a peer
 * with no TLS, HTTP or jail in the way. Prints lines of "=", a name and a number.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "qemu-test/drive/talk.h"

#define TIME_LIMIT_S 240
#define ROUND_TRIPS 20
#define BULK_MIB 16
#define DD "dd\0bs=1M\0count=16\0"

static const struct vmm *vmm;

static void enter(const char *dir)
{
	if (mkdir(dir, 0700) < 0 && errno != EEXIST)
		die("make %s: %m", dir);
	check(chdir(dir), dir);
}

static void enter_own_dir(void)
{
	char dir[32];

	snprintf(dir, sizeof(dir), "guest-%d", getpid());
	enter(dir);
}

static struct guest with_disk(bool blank)
{
	cleanup_close int from = open(blank ? GUEST_BLANK_DISK : SNAPSHOT_DIR "/disk", O_RDONLY);
	cleanup_close int to = open("disk", O_WRONLY | O_CREAT | O_TRUNC, 0600);

	if (from < 0 || to < 0 ||
	    (blank ? sendfile(to, from, NULL, GUEST_DISK_BYTES) < 0 ||
			     ftruncate(to, GUEST_DISK_BYTES) < 0 :
		     ioctl(to, FICLONE, from) < 0))
		die("make the disk: %m");
	return (struct guest){ .control = -1, .agent = -1, .in = BUF_INIT(AGENT_FRAME_MAX) };
}

static void destroy(struct guest *g)
{
	guest_end(g);
	unlink("disk");
	unlink("api");
	unlink("vsock");
}

static struct guest restored(void)
{
	struct guest g = with_disk(false);

	vmm->restore(&g);
	talk_run(&g, TRUE, 0);
	return g;
}

static void print_ms(const char *name, uint64_t began_us)
{
	printf("= %s %.3f\n", name, (double)(monotonic_us() - began_us) / 1000);
}

static void bake(void)
{
	enter("snapshot");

	struct guest g = with_disk(true);

	vmm->bake(&g);
	guest_end(&g);
	sync();
}

static void boot(void)
{
	enter_own_dir();

	uint64_t began_us = monotonic_us();
	struct guest g = with_disk(true);

	vmm->boot(&g);
	print_ms("boot_ms", began_us);
	talk_run(&g, TRUE, 0);
	destroy(&g);
}

static void restore(void)
{
	enter_own_dir();

	uint64_t began_us = monotonic_us();
	struct guest g = restored();

	print_ms("restore_ms", began_us);
	began_us = monotonic_us();
	destroy(&g);
	print_ms("teardown_ms", began_us);
}

static void print_rate(struct guest *g, const char *name, struct span argv, uint64_t input_bytes,
		       uint64_t output_bytes)
{
	uint64_t began_us = monotonic_us();

	if (talk_run(g, argv, input_bytes) != output_bytes)
		die("%s: the output has another size", name);
	printf("= %s %.2f\n", name, BULK_MIB * 1e6 / (double)(monotonic_us() - began_us));
}

static void steady(void)
{
	enter_own_dir();

	struct guest g = restored();

	for (int i = 0; i < ROUND_TRIPS; i++) {
		uint64_t began_us = monotonic_us();

		talk_run(&g, TRUE, 0);
		print_ms("round_trip_ms", began_us);
	}
	print_rate(&g, "vsock_in_mib_per_s", ARGV("dd\0bs=1M\0of=/dev/null"), BULK_MIB * MIB, 0);
	print_rate(&g, "vsock_out_mib_per_s", ARGV(DD "if=/dev/zero"), 0, BULK_MIB * MIB);
	print_rate(&g, "disk_write_mib_per_s", ARGV(DD "if=/dev/zero\0of=/bulk\0oflag=direct"), 0,
		   0);
	print_rate(&g, "disk_read_mib_per_s", ARGV(DD "if=/bulk\0of=/dev/null\0iflag=direct"), 0,
		   0);
	destroy(&g);
}

/* Each CPU makes, uses and destroys so many sandboxes, one after another. */
static void sustain(long count)
{
	uint64_t began_us = monotonic_us();
	cpu_set_t cpus;
	int status;

	check(sched_getaffinity(0, sizeof(cpus), &cpus), "count the CPUs");
	for (int worker = 0; worker < CPU_COUNT(&cpus); worker++) {
		if (check(fork(), "fork") > 0)
			continue;
		alarm(TIME_LIMIT_S);
		enter_own_dir();
		for (long i = 0; i < count; i++) {
			struct guest g = restored();

			destroy(&g);
		}
		exit(0);
	}
	while (wait(&status) > 0)
		if (status)
			die("a worker failed");
	printf("= sandboxes_per_s %.3f\n",
	       (double)count * CPU_COUNT(&cpus) * 1e6 / (double)(monotonic_us() - began_us));
}

int main(int argc, char **argv)
{
	static const struct vmm *const vmms[] = { &vmm_kiln, &vmm_firecracker, &vmm_qemu };
	static const struct {
		const char *name;
		void (*run)(void);
	} actions[] = {
		{ "bake", bake }, { "boot", boot }, { "restore", restore }, { "steady", steady }
	};

	for (size_t i = 0; argc > 2 && i < ARRAY_LEN(vmms); i++)
		if (strcmp(argv[1], vmms[i]->name) == 0)
			vmm = vmms[i];
	if (!vmm)
		die("usage: drive kiln|firecracker|qemu ACTION [COUNT]");
	alarm(TIME_LIMIT_S);
	enter(vmm->name);
	for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
		if (strcmp(argv[2], actions[i].name) == 0) {
			actions[i].run();
			return 0;
		}
	}
	if (argc != 4 || strcmp(argv[2], "sustain") != 0)
		die("the actions are bake, boot, restore, steady and sustain COUNT");
	sustain(strtol(argv[3], NULL, 10));
	return 0;
}
