/* `kiln volume push`, --volume and --project, against a node that the test plays. */
#include "tests/support/test.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "cli/sandbox/mount_option.h"
#include "cli/storage/push_stream.h"
#include "cli/storage/survey.h"
#include "cli/storage/volume_api.h"
#include "lib/clock.h"
#include "tests/cli/lab.h"
#include "tests/cli/trees.h"

#define TREE "/v1/volumes/v/tree"
#define MANIFEST "GET " TREE "?contents=false"
#define REFUSAL(code) "{\"code\":\"" code "\",\"message\":\"m\"}"
#define EMPTY_AT(generation) "{\"type\":\"end\",\"entries\":0,\"generation\":" #generation "}\n"
#define SECOND ((int64_t)NS_PER_S)

static struct error err;
static char pushed[4096];
/* A command inherits these. The clock runs while the second is 0, and else moves only in a pause. */
static int reads_that_change;
static uint64_t stopped_ms;

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	if (reads_that_change > 0)
		futimens(fd, (const struct timespec[2]){ [1].tv_sec = 5 + reads_that_change-- });
	return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (!stopped_ms || clock_id != CLOCK_MONOTONIC)
		return (int)syscall(SYS_clock_gettime, clock_id, tp);
	*tp = (struct timespec){ (time_t)(stopped_ms / 1000), (long)(stopped_ms % 1000 * 1000000) };
	return 0;
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
	const struct timespec wait = { timeout / 1000, timeout % 1000 * 1000000L };

	if (!stopped_ms || nfds > 0)
		return ppoll(fds, nfds, timeout < 0 ? NULL : &wait, NULL);
	stopped_ms += timeout;
	return 0;
}

static int note_entry(void *context, const struct tree_reader *reader, struct span data,
		      struct error *unused)
{
	static const char *const marks[TREE_TYPES] = {
		[TREE_FILE] = "", [TREE_DIRECTORY] = "/", [TREE_SYMLINK] = "@", [TREE_REMOVED] = "-"
	};
	size_t len = strlen(pushed);

	(void)context, (void)unused;
	if (data.len == 0)
		snprintf(pushed + len, sizeof(pushed) - len, "%s%s ", reader->entry.path,
			 marks[reader->entry.type]);
	return 0;
}

/* Takes a push's body, and gives its paths with a mark for their types. */
static const char *take_push(void)
{
	struct tree_reader reader;

	pushed[0] = '\0';
	tree_reader_init(&reader, TREE_PUSH);
	for (const char *chunk; *(chunk = mock_chunk());)
		assert_int_equal(
			volume_feed_tree(&reader, span_text(chunk), note_entry, NULL, &err), 0);
	assert_int_equal(tree_read_finish(&reader, &err), 0);
	tree_reader_done(&reader);
	return pushed;
}

static void survey_of(const char *path, struct inventory *inventory)
{
	char root[PATH_MAX];

	assert_int_equal(survey(realpath(path, root), true, inventory, &err), 0);
}

/* As of a volume at generation 7 that holds what the directory does. */
static void send_manifest(const char *path)
{
	cleanup_inventory struct inventory inventory = {};
	cleanup_buf struct buf text = BUF_INIT(MIB);
	static struct tree_entry entry;

	survey_of(path, &inventory);
	for (size_t i = 0; i < inventory.count; i++) {
		inventory_entry(&inventory.items[i], &entry);
		tree_put_entry(&text, &entry);
	}
	tree_put_end(&text, inventory.count, 7);
	mock_bytes(buf_span(&text));
}

static void push_sends_only_what_differs(void **state)
{
	(void)state;
	sh("mkdir -p p/gone/in p/kind p/same; cd p; ln -s a link; ln -s a kept;"
	   "for f in gone/in/f kind/f same/f mode size time; do echo a >$f; touch -d @5 $f; done;"
	   "cp -a . ../old; rm -r gone kind link; touch kind same; ln -s b link; mkdir new;"
	   "chmod +x mode; echo ab >size; touch -d @5 size; touch -d @5.000000001 time");

	pid_t child = START(command_volume_push, "v", "p");

	mock_request(MANIFEST);
	send_manifest("old");
	mock_next("PATCH " TREE "?generation=7");
	assert_string_equal(take_push(), "gone- kind link@ mode new/ size time ");
	mock_document(200, "{\"generation\":8}");
	assert_int_equal(scratch_wait(child), 0);
	assert_err(
		"pushed 4 files (7 B), 1 directory and 1 link, and removed 1; v is at generation 8");

	child = START(command_volume_push, "v", "p");
	mock_request(MANIFEST);
	send_manifest("p");
	assert_null(mock_next_head());
	assert_int_equal(scratch_wait(child), 0);
	assert_err("nothing has changed; v stays at generation 7");
}

static void push_that_was_overtaken_starts_over(void **state)
{
	(void)state;
	sh("mkdir p other; touch -d @5 p/a p/b other/a other/c");

	pid_t child = START(command_volume_push, "v", "p");

	mock_answer(MANIFEST, 200, EMPTY_AT(6));
	mock_next("PATCH " TREE "?generation=6");
	assert_string_equal(take_push(), "a b ");
	mock_document(409, REFUSAL("conflict"));
	mock_answer_next("GET /v1/volumes/v", 200, "{\"writer\":null}");
	mock_next(MANIFEST);
	send_manifest("other");
	mock_next("PATCH " TREE "?generation=7");
	assert_string_equal(take_push(), "c- b ");
	mock_document(200, "{\"generation\":8}");
	assert_int_equal(scratch_wait(child), 0);
	assert_err("pushed 1 file (0 B)");
}

static void manifest_of_a_live_volume_is_not_built_on(void **state)
{
	(void)state;
	sh("mkdir p; touch -d @5 p/a");

	pid_t child = START(command_volume_push, "v", "p");

	mock_answer(MANIFEST, 200, "{\"type\":\"end\",\"entries\":0}\n");
	mock_answer_next("GET /v1/volumes/v", 200, "{\"writer\":null}");
	mock_answer_next(MANIFEST, 200, EMPTY_AT(3));
	mock_next("PATCH " TREE "?generation=3");
	assert_string_equal(take_push(), "a ");
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
}

static void refusals_say_what_to_do(void **state)
{
	(void)state;
	sh("mkdir p; touch -d @5 p/a");

	pid_t child = START(command_volume_push, "v", "p");

	mock_answer(MANIFEST, 404, REFUSAL("volume_not_found"));
	assert_int_equal(scratch_wait(child), 1);
	assert_err("`kiln volume create v` makes it");

	child = START(command_volume_push, "v", "p");
	mock_answer(MANIFEST, 409, REFUSAL("conflict"));
	mock_answer_next("GET /v1/volumes/v", 200, "{\"writer\":\"s\"}");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("the sandbox s has v writable");

	child = START(command_volume_push, "v", "p", "--size=1G");
	mock_request(MANIFEST);
	send_manifest("p");
	mock_answer_next("GET /v1/volumes/v", 200, "{\"size_bytes\":134217728}");
	mock_next("PATCH " TREE "?generation=7&size_bytes=1073741824");
	assert_string_equal(take_push(), "");
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
}

static void file_that_became_a_link_after_the_survey_is_not_read(void **state)
{
	(void)state;
	sh("mkdir -p p/d outside; touch -d @5 p/d/f p/f p/gone p/kept p/pipe outside/f");

	pid_t child = START(command_volume_push, "v", "p");

	mock_request(MANIFEST);
	sh("cd p; rm -r d f gone pipe; ln -s ../outside d; ln -s ../outside/f f; mkfifo pipe");
	mock_document(200, EMPTY_AT(1));
	mock_next("PATCH " TREE "?generation=1");
	assert_string_equal(take_push(), "d/ d/f- f- gone- kept pipe- ");
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
}

/* The file is more than the sockets hold, so its reader is still in it when the head has come. */
static void file_that_changes_while_it_is_read_is_sent_again(void **state)
{
	(void)state;
	sh("mkdir p; head -c 16M /dev/zero | tr '\\0' x >p/f; touch -d @5 p/f");

	pid_t child = START(command_volume_push, "v", "p");

	mock_answer(MANIFEST, 200, EMPTY_AT(1));
	mock_next("PATCH " TREE "?generation=1");
	sh("printf yy 1<>p/f");
	assert_string_equal(take_push(), "f f ");
	mock_document(200, "{}");
	assert_int_equal(scratch_wait(child), 0);
	assert_err("pushed 1 file (16.0 MiB)");
}

static void file_is_read_only_after_its_tick(void **state)
{
	const int64_t now = 1000 * SECOND + 500;

	(void)state;
	assert_int_equal(push_settle_ns(now - 1000, now), SECOND / 50 - 1000);
	assert_int_equal(push_settle_ns(now - SECOND / 50, now), 0);
	assert_true(push_settle_ns(999 * SECOND, now) > SECOND - 500);
	assert_int_equal(push_settle_ns(997 * SECOND, now), 0);
	assert_int_equal(push_settle_ns(now + 3600 * SECOND, now), 0);
	assert_int_equal(push_settle_ns(INT64_MAX, now) | push_settle_ns(-INT64_MAX, now), 0);
}

static void apply(json_t *volume, const struct inventory_item *item)
{
	size_t len = strlen(item->path);
	const char *path;
	json_t *value;
	void *next;

	json_object_foreach_safe(volume, next, path, value) {
		if (strncmp(path, item->path, len) == 0 &&
		    (!path[len] || (path[len] == '/' && item->type != TREE_DIRECTORY)))
			json_object_del(volume, path);
	}
	if (item->type != TREE_REMOVED)
		json_object_set_new_nocheck(volume, item->path,
					    json_pack("[i,i,I,s]", item->type, item->mode,
						      (json_int_t)item->size, item->target));
}

static void changes_turn_any_tree_into_any_other(void **state)
{
	(void)state;
	for (int round = 0; round < 40; round++) {
		cleanup_inventory struct inventory ours = {}, theirs = {}, changes = {}, none = {};
		cleanup_json json_t *volume = json_object(), *wanted = json_object();

		tree_at_random("a", 2);
		tree_at_random("b", 2);
		survey_of("a", &ours);
		survey_of("b", &theirs);
		assert_int_equal(inventory_compare(&ours, &theirs, &changes, &err), 0);
		assert_int_equal(inventory_compare(&ours, &ours, &none, &err), 0);
		assert_int_equal(none.count, 0);
		for (size_t i = 0; i < ours.count; i++)
			apply(wanted, &ours.items[i]);
		for (size_t i = 0; i < theirs.count + changes.count; i++)
			apply(volume, i < theirs.count ? &theirs.items[i] :
							 &changes.items[i - theirs.count]);
		assert_true(json_equal(volume, wanted));
		sh("rm -r a b");
	}
}

static void project_has_a_name_of_its_own(void **state)
{
	char name[ITEM_NAME_SIZE], other[ITEM_NAME_SIZE];

	(void)state;
	project_volume_name("m", "/a/-my app.é", name);
	assert_int_equal(strncmp(name, "_my_app___-", 11), 0);
	project_volume_name("n", "/a/-my app.é", other);
	assert_string_not_equal(name, other);
	project_volume_name("m", "/b/-my app.é", other);
	assert_string_not_equal(name, other);
}

static void project_is_made_pushed_and_mounted(void **state)
{
	char name[ITEM_NAME_SIZE], text[256];

	(void)state;
	sh("mkdir app; touch -d @5 app/f");

	pid_t child = START(command_run, "--project", "app/", "--cwd", "src", "--volume",
			    "v:/v/:ro", "--volume", "w:/w", "touch", "x");

	assert_int_equal(sscanf(mock_accept(), "GET /v1/volumes/%63[^/]", name), 1);
	mock_document(404, REFUSAL("volume_not_found"));
	snprintf(text, sizeof(text), "{\"name\":\"%s\",\"size_bytes\":134217728}", name);
	assert_json(mock_next("POST /v1/volumes"), text);
	mock_document(201, "{\"generation\":1}");
	snprintf(text, sizeof(text), "PATCH /v1/volumes/%s/tree?generation=1&size_bytes=134217728",
		 name);
	mock_next(text);
	assert_string_equal(take_push(), "f ");
	mock_document(200, "{}");
	mock_request("POST /v1/run");

	const json_t *request = mock_line();

	snprintf(text, sizeof(text),
		 "[{\"name\":\"v\",\"path\":\"/v\",\"mode\":\"read-only\"},"
		 "{\"name\":\"w\",\"path\":\"/w\",\"mode\":\"writable\"},"
		 "{\"name\":\"%s\",\"path\":\"/project\",\"mode\":\"read-only\"}]",
		 name);
	assert_json(json_object_get(request, "volumes"), text);
	assert_string_equal(json_text(request, "cwd"), "/project/src");
	mock_start();
	mock_send("{\"type\":\"stderr\",\"data\":\"UmVhZC1vbmx5IGZpbGUgc3lzdGVt\"}\n"
		  "{\"type\":\"result\",\"exit_code\":1}\n");
	assert_int_equal(scratch_wait(child), 1);
	assert_err("/project is read-only; `kiln run --project DIR --layer`");
}

static void mistakes_reach_no_node(void **state)
{
	static const char *const cases[][3] = {
		{ "--volume", "v", "takes NAME:/PATH" },
		{ "--volume", "v:data", "takes NAME:/PATH" },
		{ "--volume", "v:/data:readonly", "takes NAME:/PATH" },
		{ "--volume", "./src:/src", "use --project DIR" },
		{ "--volume", "a/b:/src", "a volume's name is" },
		{ "--layer", "--json", "--layer goes with --project" },
		{ "--diff", "patch", "--diff goes with --project" },
		{ "--project", ".", "with any keys in it" },
		{ "--project", "d/ca.pem", "is not a directory" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(RUN(command_run, cases[i][0], cases[i][1], "true"), 125);
		assert_err(cases[i][2]);
	}
	assert_false(mock_has_caller());
}

static void file_that_keeps_changing_is_read_three_times(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		sh("mkdir -p p; echo a >p/f; touch -d @5 p/f");
		reads_that_change = 2 + past;

		pid_t child = START(command_volume_push, "v", "p");

		reads_that_change = 0;
		mock_answer(MANIFEST, 200, EMPTY_AT(1));
		if (!past) {
			mock_next("PATCH " TREE "?generation=1");
			assert_string_equal(take_push(), "f f f ");
			mock_document(200, "{}");
		}
		assert_int_equal(scratch_wait(child), past);
	}
	assert_err("f changed each of the 3 times");
}

static void other_pushes_are_awaited_for_ten_minutes(void **state)
{
	(void)state;
	sh("mkdir p");
	for (int past = 0; past < 2; past++) {
		stopped_ms = 1;

		pid_t child = START(command_volume_push, "v", "p");

		stopped_ms = 0;
		mock_request(MANIFEST);
		for (int ms = 0, pause_ms = 100; ms < 600000; pause_ms = MIN(2 * pause_ms, 5000)) {
			mock_document(409, REFUSAL("conflict"));
			mock_answer_next("GET /v1/volumes/v", 200, "{\"writer\":null}");
			mock_next(MANIFEST);
			ms += pause_ms;
		}
		mock_document(past ? 409 : 200, past ? REFUSAL("conflict") : EMPTY_AT(1));
		assert_null(mock_next_head());
		assert_int_equal(scratch_wait(child), past);
		assert_err("for up to 10 minutes");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LAB_TEST(push_sends_only_what_differs),
		LAB_TEST(push_that_was_overtaken_starts_over),
		LAB_TEST(manifest_of_a_live_volume_is_not_built_on),
		LAB_TEST(refusals_say_what_to_do),
		LAB_TEST(file_that_became_a_link_after_the_survey_is_not_read),
		LAB_TEST(file_that_changes_while_it_is_read_is_sent_again),
		cmocka_unit_test(file_is_read_only_after_its_tick),
		LAB_TEST(changes_turn_any_tree_into_any_other),
		cmocka_unit_test(project_has_a_name_of_its_own),
		LAB_TEST(project_is_made_pushed_and_mounted),
		LAB_TEST(mistakes_reach_no_node),
		LAB_TEST(file_that_keeps_changing_is_read_three_times),
		LAB_TEST(other_pushes_are_awaited_for_ten_minutes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
