/* When the log's thread copies. The test is its clock, and lets it out of each timed wait. */
#include <pthread.h>
#include <semaphore.h>

#include "init/console/archive.h"
#include "lib/storage/log_files.h"
#include "tests/support/temp_dir.h"

#define DEADLINE_S 60
#define COPY "disk/" LOG_LATEST "/0"

static _Atomic time_t now_s;
static sem_t resting, moved;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ .tv_sec = now_s };
	return 0;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
			   const struct timespec *abstime)
{
	(void)cond;
	if (now_s >= abstime->tv_sec)
		return ETIMEDOUT;
	pthread_mutex_unlock(mutex);
	sem_post(&resting);
	sem_wait(&moved);
	return pthread_mutex_lock(mutex);
}

int fdatasync(int fildes)
{
	(void)fildes;
	return 0;
}

static void await_rest(void)
{
	const struct timespec deadline = { .tv_sec = time(NULL) + DEADLINE_S };

	assert_int_equal(sem_timedwait(&resting, &deadline), 0);
}

static void pass(time_t seconds)
{
	now_s += seconds;
	sem_post(&moved);
	await_rest();
}

static void line_is_copied_within_two_seconds(void **state)
{
	(void)state;
	sem_init(&resting, 0, 0);
	sem_init(&moved, 0, 0);
	write_file("memory/" LOG_BOOT_FILE, "kiln-log 1 0000000000000001\n");
	write_file("memory/0", "a\n");
	assert_int_equal(mkdir("disk", 0755), 0);
	assert_int_equal(archive_start(open("memory", O_RDONLY | O_CLOEXEC)), 0);
	archive_set_disk(open("disk", O_PATH | O_CLOEXEC));
	await_rest();
	assert_string_equal(text_of(COPY), "a\n");

	write_file("memory/0", "a\nb\n");
	archive_wake(false);
	pass(1);
	assert_string_equal(text_of(COPY), "a\n");
	pass(1);
	assert_string_equal(text_of(COPY), "a\nb\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(line_is_copied_within_two_seconds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
