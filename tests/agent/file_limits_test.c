/* The limits on files that take a clock that moves, or more entries than a test has time to make. */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "guest/agent/file/watch_tree.h"
#include "tests/agent/file_asks.h"

#define PHANTOM "?"
/* An event with a name of this length takes 256 bytes. */
#define NAME_BYTES 231
#define QUEUE_EVENTS (2 * MIB / 256)

static _Atomic uint64_t now_ms;
/* The next directory to be read has so many more directories, which only seem to be there. */
static atomic_int phantoms;
static atomic_int read_error, latest_inotify;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	(void)clock_id;
	*tp = (struct timespec){ (time_t)(now_ms / 1000), (long)(now_ms % 1000 * 1000000) };
	return 0;
}

struct dirent *readdir(DIR *dirp)
{
	static struct dirent phantom = { .d_type = DT_DIR, .d_name = PHANTOM };

	if (read_error) {
		errno = read_error;
		return NULL;
	}
	if (phantoms == 0)
		return ((struct dirent * (*)(DIR *)) dlsym(RTLD_NEXT, "readdir"))(dirp);
	phantoms--;
	return &phantom;
}

int unlinkat(int fd, const char *name, int flag)
{
	return name[0] == PHANTOM[0] ? 0 : (int)syscall(SYS_unlinkat, fd, name, flag);
}

int inotify_add_watch(int fd, const char *name, uint32_t mask)
{
	return strstr(name, PHANTOM) ? 2 + phantoms :
				       (int)syscall(SYS_inotify_add_watch, fd, name, mask);
}

int inotify_init1(int flags)
{
	return latest_inotify = (int)syscall(SYS_inotify_init1, flags);
}

static void removal_takes_so_many_entries_and_leaves_the_rest(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		write_file("d/f", "");
		phantoms = 2000000 - 2 + past;
		if (past)
			assert_failure(ask(ASK(FILES_REMOVE, "d")), "over 2000000 entries");
		else
			assert_string_equal(ask(ASK(FILES_REMOVE, "d")), "");
		assert_int_equal(access("d/f", F_OK), past ? 0 : -1);
	}
	assert_string_equal(ask(ASK(FILES_REMOVE, "d", .strict = true)), "");
}

static void listing_that_cannot_be_read_is_not_taken_for_empty(void **state)
{
	(void)state;
	write_file("d/f", "");
	read_error = EIO;
	assert_failure(ask(ASK(FILES_LIST, "d", .depth = 1)), "Input/output error");
	read_error = 0;
	assert_string_equal(ask(ASK(FILES_LIST, "d", .depth = 1)), "d/f ");
}

static void watch_has_so_many_directories(void **state)
{
	struct files_ask question = { .recursive = true };
	struct error err;

	snprintf(question.path, PATH_MAX, "%s", (char *)*state);
	for (int past = 0; past < 2; past++) {
		struct watch_tree *tree = NULL;

		phantoms = 65536 - 1 + past;
		assert_int_equal(watch_tree_new(&question, NULL, NULL, &tree, &err),
				 past ? -E2BIG : 0);
		assert_int_equal(phantoms, 0);
		watch_tree_free(tree);
	}
	assert_contains(err.text, "over 65536 directories");
}

static uint64_t start_watcher(const char *dir)
{
	struct files_msg m = { .type = FILES_WATCHER_START };

	mkdir(dir, 0700);
	snprintf(m.ask.path, PATH_MAX, "%s", dir);
	assert_string_equal(ask(&m), "");
	return watcher;
}

static void stop_watchers(uint64_t first, uint64_t last)
{
	for (uint64_t id = first; id <= last; id++)
		assert_string_equal(ask(ASK(FILES_WATCHER_STOP, "", .watcher = id)), "");
}

static const char *events_of(uint64_t id)
{
	return ask(ASK(FILES_WATCHER_POLL, "", .watcher = id));
}

static void watcher_that_is_not_polled_gives_way(void **state)
{
	uint64_t polled = start_watcher("."), idle = start_watcher(".");

	(void)state;
	now_ms++;
	for (int i = 2; i < 64; i++)
		start_watcher(".");
	assert_string_equal(events_of(polled), "");
	now_ms += 10 * 60 * 1000 - 1;
	assert_failure(ask(ASK(FILES_WATCHER_START, "")), "64 watchers");
	now_ms++;

	uint64_t last = start_watcher(".");

	assert_failure(events_of(idle), "no such watcher");
	stop_watchers(polled, polled);
	stop_watchers(idle + 1, last);
}

/* Two files take turns, since the kernel joins events that are alike. */
static void make_events(const char *dir, size_t count)
{
	char paths[2][PATH_MAX];

	for (int i = 0; i < 2; i++) {
		snprintf(paths[i], PATH_MAX, "%s/%0*d", dir, NAME_BYTES, i);
		if (count == 0)
			write_file(paths[i], "");
	}
	for (size_t i = 0; i < count; i++)
		assert_int_equal(chmod(paths[i % 2], 0600), 0);
}

static size_t count_events(uint64_t id)
{
	return strlen(events_of(id)) / (strlen("M: ") + NAME_BYTES);
}

static void await_queued(int inotify)
{
	for (int waiting, tries = 0; ioctl(inotify, FIONREAD, &waiting) == 0 && waiting; tries++) {
		assert_in_range(tries, 0, 60000);
		usleep(1000);
	}
}

static void events_wait_up_to_the_limit_of_a_watcher(void **state)
{
	(void)state;
	make_events("d", 0);

	uint64_t id = start_watcher("d");

	for (int past = 0; past < 2; past++) {
		make_events("d", QUEUE_EVENTS + past);
		assert_int_equal(count_events(id), QUEUE_EVENTS);
		if (past)
			assert_failure(events(), "over 2097152 bytes");
		else
			assert_string_equal(events(), "");
	}
	stop_watchers(id, id);
}

static void events_wait_up_to_the_limit_of_all_watchers(void **state)
{
	uint64_t ids[4];
	int inotifies[ARRAY_LEN(ids)];

	(void)state;
	make_events("busy", 0);
	make_events("quiet", 0);
	for (size_t i = 0; i < ARRAY_LEN(ids); i++) {
		ids[i] = start_watcher("busy");
		inotifies[i] = latest_inotify;
	}

	uint64_t quiet = start_watcher("quiet");

	make_events("busy", QUEUE_EVENTS);
	for (size_t i = 0; i < ARRAY_LEN(ids); i++)
		await_queued(inotifies[i]);
	make_events("quiet", 1);
	assert_failure(events_of(quiet), "8388608 for all watchers");
	for (size_t i = 0; i < ARRAY_LEN(ids); i++)
		assert_int_equal(count_events(ids[i]), QUEUE_EVENTS);
	stop_watchers(ids[0], quiet);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(removal_takes_so_many_entries_and_leaves_the_rest),
		temp_dir_test(listing_that_cannot_be_read_is_not_taken_for_empty),
		temp_dir_test(watch_has_so_many_directories),
		temp_dir_test(watcher_that_is_not_polled_gives_way),
		temp_dir_test(events_wait_up_to_the_limit_of_a_watcher),
		temp_dir_test(events_wait_up_to_the_limit_of_all_watchers),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
