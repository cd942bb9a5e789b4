/* With the test as btrfs. */
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/magic.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <time.h>

#include "lib/file.h"
#include "lib/util.h"
#include "tests/support/test.h"

#define INTERVAL_S 30

static _Atomic bool deaf, slept_on;
static _Atomic int failure;
static sem_t woken;

int fstatfs(int fildes, struct statfs *buf)
{
	(void)fildes;
	buf->f_type = BTRFS_SUPER_MAGIC;
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	(void)fd;
	if (request == BTRFS_IOC_START_SYNC && deaf) {
		deaf = false;
		slept_on = sem_timedwait(&woken, &(struct timespec){ time(NULL) + INTERVAL_S, 0 });
	} else if (request == BTRFS_IOC_START_SYNC) {
		sem_post(&woken);
	}
	errno = request == BTRFS_IOC_WAIT_SYNC ? failure : 0;
	return errno ? -1 : 0;
}

static void a_call_that_btrfs_misses_is_made_again(void **state)
{
	cleanup_close int dir = open(".", O_RDONLY | O_DIRECTORY);

	(void)state;
	sem_init(&woken, 0, 0);
	deaf = true;
	assert_int_equal(file_commit(dir), 0);
	assert_false(slept_on);
	failure = EROFS;
	assert_int_equal(file_commit(dir), -EROFS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_that_btrfs_misses_is_made_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
