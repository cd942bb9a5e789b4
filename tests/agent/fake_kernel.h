/*
 * For one file of a test program. The calls that would change the machine are replaced here, and
 * absolute paths lead into the temporary directory.
 */
#pragma once

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "guest/agent/boot/ext4.h"
#include "tests/agent/rig.h"

static struct {
	unsigned long requests[4];
	size_t request_count;
	unsigned long refused;
	struct {
		int bits, bytes;
		uint8_t data[AGENT_SEED_BYTES];
	} pool;
	char hostname[SANDBOX_ID_SIZE];
	struct timespec realtime;
	bool disk_frozen;
} kernel;

static int open_inside(int dir, const char *path, int flags, va_list args)
{
	mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;

	assert_false(kernel.disk_frozen && (flags & O_ACCMODE) != O_RDONLY); /* it would hang */
	path += strspn(path, "/");
	return (int)syscall(SYS_openat, dir, path[0] ? path : ".", flags, mode);
}

int open(const char *file, int oflag, ...)
{
	va_list args;

	va_start(args, oflag);
	int opened = open_inside(AT_FDCWD, file, oflag, args);
	va_end(args);
	return opened;
}

int openat(int fd, const char *file, int oflag, ...)
{
	va_list args;

	va_start(args, oflag);
	int opened = open_inside(fd, file, oflag, args);
	va_end(args);
	return opened;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct stat st;
	va_list args;

	va_start(args, request);
	void *argument = va_arg(args, void *);
	va_end(args);

	if (request == FS_FREEZE || request == FS_THAW) {
		errno = EIO;
		kernel.disk_frozen = request == FS_FREEZE && request != kernel.refused;
		return request == kernel.refused ? -1 : 0;
	}
	if (request == FIONREAD)
		return (int)syscall(SYS_ioctl, fd, request, argument);
	assert_int_equal(fstat(fd, &st), 0);
	assert_int_equal(st.st_ino, stat_of("dev/urandom").st_ino);
	kernel.requests[kernel.request_count++] = request;
	if (request == RNDADDENTROPY)
		memcpy(&kernel.pool, argument, sizeof(kernel.pool));
	errno = EPERM;
	return request == kernel.refused ? -1 : 0;
}

int sethostname(const char *name, size_t len)
{
	memcpy(kernel.hostname, name, len);
	kernel.hostname[len] = '\0';
	return 0;
}

int clock_settime(clockid_t clock_id, const struct timespec *tp)
{
	assert_int_equal(clock_id, CLOCK_REALTIME);
	kernel.realtime = *tp;
	return 0;
}
