#include "tests/depot/rig.h"

#include <linux/btrfs.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <zlib.h>

#include "lib/clock.h"
#include "supervisor/depot/server.h"

#define DEADLINE_MS 60000

struct shared *shared;
struct answer listed[64];
int listed_count;
static int link_fd = -1;
static pid_t child;

/* These two stand in for the C library's. No test here outlives the machine, so none needs a sync. */
int fsync(int fd)
{
	struct stat st;

	if (!shared || fstat(fd, &st) < 0)
		return 0;

	int at = shared->sync_count++ % SYNCS_MAX;

	shared->syncs[at].inode = st.st_ino;
	shared->syncs[at].items = count_entries(DEPOT_ITEMS);
	errno = shared->sync_error;
	return errno ? -1 : 0;
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
	errno = shared ? shared->rename_error : 0;
	return errno ? -1 : (int)syscall(SYS_renameat, oldfd, old, newfd, new);
}

/* So that the depot calls fsync() even where the build machine has btrfs. */
int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;

	va_start(rest, request);

	void *argument = va_arg(rest, void *);

	va_end(rest);
	errno = ENOTTY;
	return request == BTRFS_IOC_START_SYNC ? -1 :
						 (int)syscall(SYS_ioctl, fd, request, argument);
}

/* The build machine's disk may have much to write. */
int syncfs(int fd)
{
	(void)fd;
	return 0;
}

static int receive(int channel, wire_fn *fields, void *m, struct channel_fds *fds)
{
	assert_int_equal(poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, DEADLINE_MS),
			 1);
	return channel_receive(channel, fields, m, fds);
}

static struct answer next_answer(void)
{
	struct channel_fds fds;
	struct answer a = {};

	assert_int_equal(receive(link_fd, depot_msg_fields, &a.m, &fds), 0);
	a.fd = fds.count ? fds.fd[0] : -1;
	memcpy(a.record, a.m.item.record.data, MIN(a.m.item.record.len, sizeof(a.record) - 1));
	return a;
}

static void start(void)
{
	struct error err;
	int ends[2];

	assert_int_equal(channel_pair(ends), 0);
	fflush(NULL);
	if ((child = fork()) == 0) {
		dup2(ends[1], 3);
		close_range(4, ~0U, 0);

		int r = depot_open(&shared->depot, open(".", O_RDONLY), open("blank.gz", O_RDONLY),
				   &err);

		exit(r < 0 || depot_serve(&shared->depot, 3, &err) < 0);
	}
	close(ends[1]);
	link_fd = ends[0];
	for (listed_count = 0; (listed[listed_count] = next_answer()).m.type != DEPOT_LISTED;)
		assert_true(++listed_count < (int)ARRAY_LEN(listed));
}

static int stop(int signal)
{
	int status;

	if (signal)
		kill(child, signal);
	close_fd(&link_fd);
	return waitpid(child, &status, 0) == child && (signal || status == 0) ? 0 : -1;
}

void rig_restart(int signal)
{
	assert_int_equal(stop(signal), 0);
	start();
}

void make_random_file(const char *path, size_t bytes, mode_t mode)
{
	cleanup_free uint8_t *data = malloc(bytes + 1);

	random_fill(data, bytes);
	unlink(path);
	write_file(path, "");
	assert_int_equal(file_write(AT_FDCWD, path, span_of(data, bytes), mode), 0);
	assert_int_equal(chmod(path, mode), 0);
	assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){ { 9, 0 }, { 9, 0 } }, 0),
			 0);
}

static void make_blank(void)
{
	static uint8_t image[MIB], packed[16 * KIB];
	z_stream z = { .next_in = image, .avail_in = sizeof(image) };

	strcpy((char *)image + 1024, "superblock");
	strcpy((char *)image + 700 * KIB, "journal");
	z.next_out = packed;
	z.avail_out = sizeof(packed);
	assert_int_equal(deflateInit2(&z, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, 0), Z_OK);
	assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
	assert_int_equal(file_write(AT_FDCWD, "blank.gz", span_of(packed, z.total_out), 0644), 0);
	deflateEnd(&z);
}

int rig_enter(void **state)
{
	if (temp_dir_enter(state) < 0)
		return -1;
	signal(SIGPIPE, SIG_IGN);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	make_random_file(BASE_PATH, COMMON_BYTES, 0400);
	make_random_file(ROOT_PATH, COMMON_BYTES, 0644);
	make_random_file("state", 5000, 0600);
	make_random_file("memory", 300 * KIB, 0600);
	make_random_file("disk", 20 * KIB, 0600);
	make_blank();

	cleanup_close int disk = open("disk", O_WRONLY);

	assert_int_equal(pwrite_all(disk, "far out", 7, 40 * MIB), 0);
	assert_int_equal(ftruncate(disk, DISK_BYTES), 0);
	start();
	return 0;
}

int rig_leave(void **state)
{
	int r = stop(0);

	munmap(shared, sizeof(*shared));
	return temp_dir_leave(state) ?: r;
}

const struct item *listed_item(const char *id)
{
	for (int i = 0; i < listed_count; i++)
		if (strcmp(listed[i].m.item.id, id) == 0)
			return &listed[i].m.item;
	return NULL;
}

void assert_tidy(void)
{
	uint64_t deadline_ms = monotonic_ms() + DEADLINE_MS;

	assert_int_equal(count_entries(DEPOT_DIR "/work"), 0);
	while (count_entries(DEPOT_DIR "/trash") > 0) {
		assert_true(monotonic_ms() < deadline_ms);
		usleep(10000);
	}
}

struct depot_msg request(enum depot_msg_type type, const char *id)
{
	struct depot_msg m = {
		.type = type,
		.item = { .tenant = "acme", .created_ms = 77, .record = span_text("first record") },
		.bytes_max = NO_QUOTA,
	};

	snprintf(m.item.id, sizeof(m.item.id), "%s", id);
	m.item.has_memory = true;
	return m;
}

uint64_t ask(struct depot_msg m, int first, int second)
{
	cleanup_fds struct channel_fds fds = { { first, second }, (first >= 0) + (second >= 0) };
	static uint64_t last_id;

	m.id = ++last_id;
	assert_int_equal(channel_send(link_fd, depot_msg_fields, &m, &fds), 0);
	return m.id;
}

struct answer answer_to(uint64_t id)
{
	struct answer a = next_answer();

	assert_int_equal(a.m.id, id);
	return a;
}

static struct answer must_be_done(struct answer a)
{
	if (a.m.type != DEPOT_DONE)
		fail_msg("%s", a.m.item.problem);
	return a;
}

struct answer done(struct depot_msg m)
{
	return must_be_done(answer_to(ask(m, -1, -1)));
}

void assert_refused(struct answer a, enum depot_cause cause, const char *words)
{
	assert_contains(a.m.item.problem, words);
	assert_int_equal(a.m.type, DEPOT_FAILED);
	assert_int_equal(a.m.cause, cause);
	assert_int_equal(a.fd, -1);
}

void refused(struct depot_msg m, enum depot_cause cause, const char *words)
{
	assert_refused(answer_to(ask(m, -1, -1)), cause, words);
}

const char *path_in(const char *id, const char *file)
{
	static char paths[2][128];
	static int last;

	last = !last;
	snprintf(paths[last], sizeof(paths[last]), DEPOT_ITEMS "/%s/%s", id, file);
	return paths[last];
}

void assert_same_bytes(int a, int b)
{
	off_t size = lseek(a, 0, SEEK_END);

	assert_true(size >= 0);
	assert_int_equal(lseek(b, 0, SEEK_END), size);
	for (int side = 0; side < 2; side++) {
		static uint8_t ours[64 * KIB], theirs[64 * KIB];

		for (off_t at = 0; (at = lseek(side ? a : b, at, SEEK_DATA)) >= 0;
		     at += sizeof(ours)) {
			ssize_t len = pread(a, ours, sizeof(ours), at);

			assert_int_equal(pread(b, theirs, sizeof(theirs), at), len);
			assert_true(memcmp(ours, theirs, len) == 0);
		}
	}
}

void assert_same_file(const char *a, const char *b)
{
	cleanup_close int ours = open(a, O_RDONLY), theirs = open(b, O_RDONLY);

	assert_same_bytes(ours, theirs);
}

ino_t inode_of(int fd)
{
	struct stat st;

	assert_int_equal(fstat(fd, &st), 0);
	return st.st_ino;
}

int vmm_hear(const struct vmm *v)
{
	struct vmm_msg m;

	return receive(v->channel, vmm_msg_fields, &m, NULL) ?: (int)m.type;
}

struct vmm vmm_begin(struct depot_msg m)
{
	int channel[2], stream[2];

	assert_int_equal(channel_pair(channel), 0);
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);

	struct vmm v = { ask(m, channel[1], stream[1]), channel[0], stream[0] };
	int word = vmm_hear(&v);

	assert_true(word == VMM_SAVE || word == -EPIPE);
	return v;
}

void vmm_say(const struct vmm *v, enum vmm_msg_type type, int file, uint64_t bytes, int fd)
{
	const struct vmm_msg m = { .type = type, .file = { file, bytes } };
	int r = channel_send(v->channel, vmm_msg_fields, &m,
			     &(struct channel_fds){ { fd }, fd >= 0 });

	assert_true(r == 0 || r == -EPIPE);
}

void vmm_pass(const struct vmm *v, int file, const char *path, int flags)
{
	cleanup_close int fd = open(path, flags);

	assert_true(fd >= 0);
	vmm_say(v, VMM_FILE, file, 0, fd);
}

void vmm_stream(const struct vmm *v, int file, const char *path)
{
	cleanup_buf struct buf bytes = BUF_INIT(16 * MIB);

	assert_int_equal(file_read(AT_FDCWD, path, &bytes), 0);
	vmm_say(v, VMM_BYTES, file, bytes.len, -1);
	write_all(v->stream, bytes.data, bytes.len);
}

void vmm_send_all(const struct vmm *v, bool with_memory)
{
	vmm_pass(v, SAVE_DISK, "disk", O_RDWR);
	vmm_pass(v, SAVE_ROOT, ROOT_PATH, O_RDONLY);
	if (!with_memory)
		return;
	vmm_pass(v, SAVE_BASE, BASE_PATH, O_RDONLY);
	vmm_stream(v, SAVE_STATE, "state");
	vmm_stream(v, SAVE_MEMORY, "memory");
}

struct answer vmm_end(struct vmm *v)
{
	vmm_say(v, VMM_SAVED, 0, 0, -1);

	struct answer a = answer_to(v->id);

	/* Only a save that is stored may end its vmm. */
	if (a.m.type == DEPOT_DONE && a.m.item.kind == ITEM_PAUSED)
		assert_int_equal(vmm_hear(v), VMM_FINISH);
	assert_int_equal(vmm_hear(v), -EPIPE);
	close_fd(&v->channel);
	close_fd(&v->stream);
	return a;
}

struct depot_msg save_request(const char *id, enum item_kind kind)
{
	struct depot_msg m = request(DEPOT_SAVE, id);

	m.item.kind = kind;
	return m;
}

struct answer save(struct depot_msg m)
{
	struct vmm v = vmm_begin(m);

	vmm_send_all(&v, m.item.has_memory);
	return vmm_end(&v);
}

struct answer make_volume(const char *id)
{
	struct depot_msg m = request(DEPOT_MAKE_VOLUME, id);

	m.item.kind = ITEM_VOLUME;
	m.item.size_bytes = VOLUME_BYTES_MIN;
	return done(m);
}

struct depot_msg open_request(const char *id, enum depot_access access)
{
	struct depot_msg m = request(DEPOT_OPEN, id);

	m.access = access;
	return m;
}
