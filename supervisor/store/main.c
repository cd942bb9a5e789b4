/*
 * kiln-store: core's helper for bakes (lib/msg/store.h). It copies and hashes what a vmm wrote, and
 * interprets none of it.
 */
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/file.h"
#include "lib/linux/confine.h"
#include "supervisor/store/cache.h"
#include "supervisor/store/digest.h"

#define DESCRIPTION_MAX MIB

static const struct syscall_rule store_syscalls[] = {
	ALLOW_HEAP,
	ALLOW(clock_gettime),
	ALLOW(exit_group),
	ALLOW(uname),
	/* Keys and directories. */
	ALLOW(faccessat),
	ALLOW(flock),
	ALLOW(getdents64),
	ALLOW(mkdirat),
	ALLOW(newfstatat),
	ALLOW(openat),
	ALLOW(readlinkat),
	ALLOW(renameat),
	ALLOW(renameat2),
	ALLOW(symlinkat),
	ALLOW(unlinkat),
	ALLOW(utimensat),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_GETFL),
	ALLOW_IF(fcntl, 1, UINT32_MAX, F_SETFD),
	/* Files. */
	ALLOW(close),
	ALLOW(copy_file_range),
	ALLOW(fstat),
	ALLOW(fsync),
	ALLOW(ftruncate),
	ALLOW(lseek),
	ALLOW(pread64),
	ALLOW(read),
	ALLOW(write),
	ALLOW(writev),
	ALLOW_IOCTL(FICLONE),
	/* file_commit(), and its thread. */
	ALLOW_IF(clone, 0, CLONE_THREAD, CLONE_THREAD),
	ALLOW(fstatfs),
	ALLOW(futex),
	ALLOW(nanosleep),
	ALLOW(restart_syscall),
	ALLOW(rt_sigprocmask),
	ALLOW_IOCTL(BTRFS_IOC_START_SYNC),
	ALLOW_IOCTL(BTRFS_IOC_WAIT_SYNC),
};

static int tell(const struct store_answer *answer, struct error *err)
{
	cleanup_buf struct buf out = BUF_INIT(ERROR_SIZE);
	int r = wire_encode(store_answer_fields, answer, &out) ?:
			write_all(STDOUT_FILENO, out.data, out.len);

	return r < 0 ? fail(err, r, "write the answer: %s", strerror(-r)) : 0;
}

static int check(const struct bakes *b, int keys, const char *key, struct error *err)
{
	int r = bakes_check(b, keys, key, err);
	struct store_answer answer = { .found = r > 0 };

	memcpy(answer.key, key, sizeof(answer.key));
	return r < 0 ? r : tell(&answer, err);
}

/* With no owner, it is one of the configuration's. */
static int find(const struct bakes *b, const char *guest_id, const char *owner, struct error *err)
{
	cleanup_buf struct buf description = BUF_INIT(DESCRIPTION_MAX);
	struct store_answer answer;
	int r = read_all(STDIN_FILENO, &description);

	if (r < 0)
		return fail(err, r, "read the description: %s", strerror(-r));
	if (owner)
		cache_key(guest_id, buf_span(&description), answer.key);
	else
		digest_key(buf_span(&description), answer.key);
	answer.found = owner ? cache_find(b, answer.key, owner) : bakes_find(b, answer.key);
	return tell(&answer, err);
}

static int trim(const struct bakes *b, int argc, char **argv, struct error *err)
{
	const struct trim trim = { .guest_id = argv[0],
				   .bytes = strtoull(argv[1], NULL, 10),
				   .count_max = CACHE_BAKES_MAX,
				   .kept = argv + 2,
				   .kept_count = argc - 2 };
	int left = cache_trim(b, &trim, err);

	if (left > 0)
		dprintf(STDOUT_FILENO, "%d\n", left);
	return MIN(left, 0);
}

static int run(const struct bakes *b, int argc, char **argv, struct error *err)
{
	const int files[BAKE_FILES] = { STORE_FD_FIRST, STORE_FD_FIRST + 1, STORE_FD_FIRST + 2 };

	if (argc == 2 && strcmp(argv[1], "find") == 0)
		return find(b, NULL, NULL, err);
	if (argc == 3 && strcmp(argv[1], "seal") == 0 && is_digest(argv[2]))
		return bakes_seal(b, argv[2], files, err);
	if (argc == 3 && strcmp(argv[1], "check") == 0 && is_digest(argv[2]))
		return check(b, b->keys_dir, argv[2], err);
	if (argc == 3 && strcmp(argv[1], "cache-check") == 0 && is_digest(argv[2]))
		return check(b, b->cache_dir, argv[2], err);
	if (argc >= 2 && strcmp(argv[1], "sweep") == 0)
		return bakes_sweep(b, argv + 2, argc - 2, err);
	if (argc == 4 && strcmp(argv[1], "cache-find") == 0)
		return find(b, argv[2], argv[3], err);
	if (argc == 5 && strcmp(argv[1], "cache-seal") == 0 && is_digest(argv[2]))
		return cache_seal(b, argv[2], argv[3], argv[4], files, err);
	if (argc >= 4 && strcmp(argv[1], "cache-trim") == 0)
		return trim(b, argc - 2, argv + 2, err);
	return fail(err, -EINVAL, "kiln-store has no such command; lib/msg/store.h lists them");
}

int main(int argc, char **argv)
{
	struct bakes bakes;
	struct error err;
	int r = bakes_open(&bakes, AT_FDCWD, &err);

	r = r ?: confine_syscalls(store_syscalls, ARRAY_LEN(store_syscalls), &err);
	r = r ?: run(&bakes, argc, argv, &err);
	bakes_done(&bakes);
	if (r < 0)
		write_all(STDOUT_FILENO, err.text, strlen(err.text));
	return r < 0;
}
