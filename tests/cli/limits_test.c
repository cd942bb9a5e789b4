/* The limits of the `kiln` command itself. Where one counts, the count starts just below it. */
#include "tests/support/test.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "cli/api/collection.h"
#include "cli/audit/trace.h"
#include "cli/crew/crew.h"
#include "cli/local/files.h"
#include "cli/node/backup_dir.h"
#include "cli/sandbox/get.h"
#include "cli/sandbox/put.h"
#include "cli/sandbox/run_code.h"
#include "cli/storage/copy_out.h"
#include "cli/storage/diff.h"
#include "cli/template/context.h"
#include "lib/msg/agent_msg.h"
#include "tests/cli/lab.h"

/* These two would take seconds to reach, so their files are compiled here with smaller ones. */
_Static_assert(DIFF_ENTRIES_MAX == 100000, "as docs/limits.md says");
_Static_assert(BACKUP_LIST_BYTES_MAX / MIB == 256, "likewise");
#undef DIFF_ENTRIES_MAX
#undef BACKUP_LIST_BYTES_MAX
#define DIFF_ENTRIES_MAX 3
#define BACKUP_LIST_BYTES_MAX KIB
#include "cli/node/backup_dir.c" // NOLINT(bugprone-suspicious-include)
#include "cli/storage/diff.c"	 // NOLINT(bugprone-suspicious-include)

#define FILES "GET /v1/sandboxes/a/files"
#define EMPTY_LISTING "{\"entries\":[]}"

static struct error err;

static void write_zeros(const char *path, size_t len)
{
	scratch_write(path, "", 0600);
	assert_int_equal(truncate(path, (off_t)len), 0);
}

static const char *repeated(const char *part, int count)
{
	static char text[2 * KIB];
	char *end = text;

	while (count-- > 0)
		end = stpcpy(end, part);
	return text;
}

static void put_takes_so_many_bytes_and_files(void **state)
{
	cleanup_json json_t *files = json_object();
	struct put put = { files, 47 * MIB - 1 };
	char name[16];

	(void)state;
	scratch_write("f", "x", 0600);
	assert_int_equal(put_add(&put, "f:a", &err), 0);
	assert_int_equal(put_add(&put, "f:b", &err), -EMSGSIZE);
	assert_contains(err.text, "over 47 MiB");
	put.bytes = 0;
	while (json_object_size(files) < 16383) {
		snprintf(name, sizeof(name), "%zu", json_object_size(files));
		assert_int_equal(json_object_set(files, name, json_null()), 0);
	}
	assert_int_equal(put_add(&put, "f:b", &err), 0);
	assert_int_equal(put_add(&put, "f:c", &err), -EMSGSIZE);
	assert_contains(err.text, "over 16384 files");
}

static void put_goes_so_deep(void **state)
{
	cleanup_json json_t *files = json_object();
	struct put put = { .files = files };

	(void)state;
	assert_int_equal(files_make_dir(repeated("t/", 1 + 128), &err), 0);
	assert_int_equal(put_add(&put, "t", &err), 0);
	assert_int_equal(mkdir(repeated("t/", 1 + 129), 0700), 0);
	assert_int_equal(put_add(&put, "t", &err), -ELOOP);
	assert_contains(err.text, "over 128 deep");
}

/* What is within the limit is refused for its first byte, which spares encoding it. */
static void code_is_read_up_to_its_limit(void **state)
{
	(void)state;
	scratch_write("f", "\xff", 0600);
	for (int past = 0; past < 2; past++) {
		assert_int_equal(truncate("f", 16 * MIB + past), 0);
		assert_int_equal(run_code_read(NULL, "f", &err), past ? -EMSGSIZE : -EILSEQ);
	}
	assert_contains(err.text, "over 16 MiB");
}

static void get_writes_so_many_files_and_bytes(void **state)
{
	(void)state;
	for (int by_bytes = 0; by_bytes < 2; by_bytes++) {
		struct get get;

		assert_int_equal(get_init(&get, AT_FDCWD), 0);
		json_array_append_new(get.patterns, json_string("*"));
		get.files = by_bytes ? 0 : 4095;
		get.bytes = by_bytes ? 64 * MIB - 1 : 0;
		get_file(&get, "last", 0600, span_text("x"));
		assert_false(get.incomplete);
		get_file(&get, "further", 0600, span_text("x"));
		assert_true(get.incomplete);
		assert_int_equal(unlink("last"), 0);
		assert_false(files_exist("further"));
		get_done(&get);
	}
}

/* Runs the function as a command, so that this process can play its node. */
static pid_t start(int (*run)(int argc, char **argv, struct error *err))
{
	const struct command command = { .name = "test", .needs_no_node = true, .run = run };

	return START(command, NULL);
}

static int list_twice(int argc, char **argv, struct error *why)
{
	struct endpoint endpoint;
	struct copy copy = { .api = API_INIT(&endpoint),
			     .id = "a",
			     .remote = { "t" },
			     .listed_bytes = 64 * MIB - strlen(EMPTY_LISTING) };
	cleanup_json json_t *first = NULL, *second = NULL;
	int r = endpoint_find(&endpoint, NULL, why) ?: copy_list(&copy, &first, why);

	(void)argc, (void)argv;
	r = r ?: copy_list(&copy, &second, why);
	api_done(&copy.api);
	return r;
}

static void copy_holds_only_so_much_of_listings(void **state)
{
	pid_t child = start(list_twice);

	(void)state;
	mock_answer(FILES "/list?path=t", 200, EMPTY_LISTING);
	mock_answer_next(FILES "/list?path=t", 200, EMPTY_LISTING);
	assert_int_equal(scratch_wait(child), 1);
	assert_err("the listings are over 64 MiB");
}

static int download_twice(int argc, char **argv, struct error *why)
{
	struct endpoint endpoint;
	struct copy copy = { .api = API_INIT(&endpoint),
			     .id = "a",
			     .remote = { "f" },
			     .progress.bytes = DIFF_BYTES_MAX - 1,
			     .bytes_max = DIFF_BYTES_MAX };
	int r = endpoint_find(&endpoint, NULL, why);

	(void)argc, (void)argv;
	for (int i = 0; i < 2; i++)
		r = r ?: copy_download(&copy, STDOUT_FILENO, 1, why);
	api_done(&copy.api);
	return r;
}

static void diff_fetches_only_so_much(void **state)
{
	pid_t child = start(download_twice);

	(void)state;
	mock_answer(FILES "?path=f", 200, "a");
	mock_answer_next(FILES "?path=f", 200, "b");
	assert_int_equal(scratch_wait(child), 1);
	assert_string_equal(scratch_read("out"), "a");
	assert_err("the files come to over 1024 MiB");
}

static int list_on_a_node(int argc, char **argv, struct error *why)
{
	cleanup_json json_t *all = json_array();

	(void)argc, (void)argv;
	return collection_list(&(struct route){ "/l" }, "l", all, why);
}

static int list_on_a_member(int argc, char **argv, struct error *why)
{
	struct member m = { .name = "n", .api = API_INIT(&m.endpoint) };
	cleanup_json json_t *all = NULL;
	int r = endpoint_find(&m.endpoint, NULL, why);

	(void)argc, (void)argv;
	r = r ?: member_list(&m, &(struct route){ "/l" }, "l", &all, why);
	api_done(&m.api);
	return r;
}

static void list_has_only_so_many_pages(void **state)
{
	static const char more[] = "{\"l\":[],\"next\":\"n\"}";

	(void)state;
	for (int i = 0; i < 4; i++) {
		pid_t child = start(i < 2 ? list_on_a_node : list_on_a_member);
		bool past = i % 2;

		mock_answer("GET /l", 200, more);
		for (int page = 2; page <= 400; page++)
			mock_answer_next("GET /l?after=n", 200,
					 page < 400 || past ? more : "{\"l\":[]}");
		assert_int_equal(scratch_wait(child), past);
		assert_err(past ? "over 400 pages" : "");
	}
}

static void inventory_has_so_many_entries_and_so_much_text(void **state)
{
	static struct tree_entry entry = { .path = "f" };
	cleanup_inventory struct inventory named = { .text_bytes = 512 * MIB - sizeof("f\0") };
	cleanup_inventory struct inventory many = { .count = TREE_ENTRIES_MAX - 1,
						    .capacity = TREE_ENTRIES_MAX };

	(void)state;
	assert_int_equal(inventory_add(&named, &entry, &err), 0);
	assert_int_equal(inventory_add(&named, &entry, &err), -E2BIG);
	assert_contains(err.text, "512 MiB of names");
	many.items = calloc(many.capacity, sizeof(*many.items));
	assert_int_equal(inventory_add(&many, &entry, &err), 0);
	assert_int_equal(inventory_add(&many, &entry, &err), -E2BIG);
	assert_contains(err.text, "up to 2000000 entries");
	free(many.items[many.count - 1].path);
	many.count = 0;
}

static int select_source(const char *source, size_t *looks)
{
	cleanup_context struct context context = CONTEXT_INIT;
	cleanup_selection struct selection selection = { .looks = *looks };
	int r = context_open(&context, ".", &err) ?:
			context_select(&context, source, &selection, &err);

	*looks = selection.looks;
	return r;
}

static void source_of_a_copy_has_so_many_parts_links_and_looks(void **state)
{
	char name[16], target[16];
	size_t needed = 0;

	(void)state;
	scratch_write("0", "", 0600);
	for (int i = 1; i <= 41; i++) {
		snprintf(name, sizeof(name), "%d", i);
		snprintf(target, sizeof(target), "%d", i - 1);
		assert_int_equal(symlink(target, name), 0);
	}
	assert_int_equal(select_source("40", &needed), 1);
	assert_int_equal(select_source("41", &(size_t){ 0 }), -ELOOP);
	assert_contains(err.text, "over 40 links");
	assert_int_equal(select_source("40", &(size_t){ 8000000 - needed }), 1);
	assert_int_equal(select_source("40", &(size_t){ 8000001 - needed }), -E2BIG);
	assert_contains(err.text, "up to 8000000 files");
	assert_int_equal(select_source(repeated("/d", 256) + 1, &needed), 0);
	assert_int_equal(select_source(repeated("/d", 257) + 1, &needed), -E2BIG);
	assert_contains(err.text, "up to 256 parts");
}

static void pattern_to_ignore_has_so_many_parts(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		struct dockerignore ignore = {};
		struct span text = span_text(repeated("d/", 63 + past));

		assert_int_equal(dockerignore_parse(&ignore, "f", text, &err), past ? -E2BIG : 0);
		dockerignore_done(&ignore);
	}
	assert_contains(err.text, "up to 63 parts");
}

static void trace_has_so_many_records_and_levels(void **state)
{
	cleanup_json json_t *record = json_pack("{s:[]}", "parents");
	struct trace t;

	(void)state;
	for (int level = 1; level <= 17; level++)
		json_array_append_new(json_object_get(record, "parents"),
				      json_sprintf("%d", level));
	assert_int_equal(trace_init(&t, "task", &err), 0);
	t.count = 200000 - 1;
	assert_int_equal(trace_add(&t, record, &err), 0);
	assert_int_equal(json_count(t.depths, "16"), 16);
	assert_int_equal(json_count(t.depths, "17"), 1);
	assert_int_equal(trace_add(&t, record, &err), -E2BIG);
	assert_contains(err.text, "over 200000 records");
	trace_done(&t);
}

/* One that is within its limit is read, and refused for what it holds. */
static void files_are_read_up_to_their_limits(void **state)
{
	static const struct {
		const char *path;
		size_t kib;
		const struct command *command;
		const char *words[8];
	} cases[] = {
		{ "f", 128, &command_plan, { "f" } },
		{ "f", 64, &command_node_unlock, { "--key-file", "f" } },
		{ "f", 1024, &command_pki_revoke, { "--crl", "f" } },
		{ "f.pem", 2048, &command_pki_revoke, { "f.pem" } },
		{ "f", 512, &command_template_import, { "t", "docker://r.test/i", "--ca", "f" } },
		{ "config.json", 4096, &command_template_import, { "t", "docker://r.test/i" } },
		{ "f", 65536, &command_enroll, { lab_address, "--console", "f" } },
		{ "c/Dockerfile", 1024, &command_template_build, { "t", "c" } },
		{ "c/.dockerignore", 1024, &command_template_build, { "t", "c" } },
		{ ".config/kiln/profiles.json", 1024, &command_profile_ls, {} },
	};
	char refusal[64];

	(void)state;
	setenv("DOCKER_CONFIG", ".", 1);
	assert_int_equal(mkdir("c", 0700) ?: files_make_dir(".config/kiln", &err), 0);
	for (size_t i = 0; i < 2 * ARRAY_LEN(cases); i++) {
		const typeof(cases[0]) *c = &cases[i / 2];
		bool past = i % 2;

		scratch_write("c/Dockerfile", "FROM a\n", 0600);
		write_zeros(c->path, c->kib * KIB + past);
		snprintf(refusal, sizeof(refusal), "%s is over %zu KiB", c->path, c->kib);
		assert_int_equal(scratch_wait(scratch_start(c->command, -1, -1, c->words)), 1);
		assert_err(past ? refusal : c->path);
		assert_int_equal(strstr(scratch_read("err"), " is over ") != NULL, past);
		assert_int_equal(unlink(c->path), 0);
	}
}

static void diff_has_so_many_changed_paths(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		pid_t child = START(command_diff, "a", "--ignored");
		json_t *entries = json_array();

		for (int i = 0; i < DIFF_ENTRIES_MAX + past; i++)
			json_array_append_new(entries,
					      json_pack("{s:s,s:o,s:i,s:s}", "type", "symlink",
							"name", json_sprintf("%d", i), "mode", 0,
							"target", "t"));
		mock_answer("GET /v1/sandboxes/a", 200,
			    "{\"volumes\":[{\"path\":\"/project\",\"mode\":\"layered\"}]}");
		mock_answer_next(FILES "/list?path=" LAYERS_DIR "0/lower&user=root", 200,
				 EMPTY_LISTING);
		mock_next(FILES "/list?path=/project&user=root");
		mock_json(json_pack("{s:o}", "entries", entries));
		mock_answer_next(FILES "/list?path=" LAYERS_DIR "0/upper&user=root", 200,
				 EMPTY_LISTING);
		assert_int_equal(scratch_wait(child), past);
		assert_int_equal(strstr(scratch_read("out"), "+++ b/2\n") == NULL, past);
	}
	assert_err("over 3 paths have changed");
}

static void password_is_read_up_to_its_limit(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		write_zeros("f", 16 * KIB + past);

		cleanup_close int input = open("f", O_RDONLY | O_CLOEXEC);
		pid_t child = scratch_start(&command_template_import, input, -1,
					    WORDS("t", "docker://r.test/i", "--username", "u"));

		assert_int_equal(scratch_wait(child), 1);
		assert_err(past ? "is over 16 KiB" : "password is empty, or is not UTF-8");
	}
}

static void backups_list_is_read_up_to_its_limit(void **state)
{
	char text[BACKUP_LIST_BYTES_MAX + 2];
	struct path found;

	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_json json_t *read_back = NULL;

		snprintf(text, sizeof(text), "%*s", (int)BACKUP_LIST_BYTES_MAX + past,
			 "{\"kiln_backup\":1,\"items\":[]}");
		scratch_write("f", text, 0600);
		assert_int_equal(backup_read("f", &read_back, &found, &err), past ? -EMSGSIZE : 0);
	}
	assert_contains(err.text, "f is over 1 KiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(put_takes_so_many_bytes_and_files),
		SCRATCH_TEST(put_goes_so_deep),
		SCRATCH_TEST(code_is_read_up_to_its_limit),
		SCRATCH_TEST(get_writes_so_many_files_and_bytes),
		LAB_TEST(copy_holds_only_so_much_of_listings),
		LAB_TEST(diff_fetches_only_so_much),
		LAB_TEST(list_has_only_so_many_pages),
		cmocka_unit_test(inventory_has_so_many_entries_and_so_much_text),
		SCRATCH_TEST(source_of_a_copy_has_so_many_parts_links_and_looks),
		cmocka_unit_test(pattern_to_ignore_has_so_many_parts),
		cmocka_unit_test(trace_has_so_many_records_and_levels),
		LAB_TEST(files_are_read_up_to_their_limits),
		LAB_TEST(diff_has_so_many_changed_paths),
		LAB_TEST(password_is_read_up_to_its_limit),
		SCRATCH_TEST(backups_list_is_read_up_to_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
