/* What the commands for a whole fleet work out without a node, and a directory of backups. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "cli/crew/apply.h"
#include "cli/crew/items.h"
#include "cli/node/backup_dir.h"
#include "cli/template/registry.h"
#include "lib/file.h"
#include "tests/cli/apply_laws.h"
#include "tests/support/temp_dir.h"
#include "tests/support/test.h"

static const char sample[] =
	"policy: node.yaml\n"
	"secrets: {OLD: absent}\n"
	"templates:\n"
	"  app: {build: app, memory: 0.5 GiB, warm: 0, args: {A: b}}\n"
	"  py: {image: 'python:3', username: me, password_env: P, shared: false}\n"
	"  old: absent\n"
	"tenants:\n"
	"  acme:\n"
	"    policy: Absent\n"
	"    secrets:\n"
	"      TOKEN: {env: T, hosts: [a.test], expires_at: 2100-01-01 05:30:00+05:30}\n"
	"revoke: {certificates: [lost.pem], serials: ['1A:2B'], crls: [list.pem]}\n";

static json_t *parsed(const char *text)
{
	json_t *wanted = NULL;
	struct error err;

	if (apply_file_parse(span_text(text), &wanted, &err) < 0)
		fail_msg("%s", err.text);
	return wanted;
}

static const json_t *element(const json_t *wanted, const char *kind, size_t index)
{
	return json_array_get(json_object_get(wanted, kind), index);
}

static void file_is_read_however_it_was_saved(void **state)
{
	cleanup_json json_t *wanted = parsed(sample), *empty = parsed("# nothing\n");
	char windows[2 * sizeof(sample)] = "\xef\xbb\xbf", *end = windows + 3;

	(void)state;
	assert_string_equal(json_text(element(wanted, "templates", 0), "memory"), "512M");
	assert_string_equal(json_text(element(wanted, "templates", 0), "warm"), "0");
	assert_true(json_flag(element(wanted, "templates", 0), "shared"));
	assert_false(json_flag(element(wanted, "templates", 1), "shared"));
	assert_true(json_flag(element(wanted, "policies", 1), "absent"));
	assert_string_equal(json_text(element(wanted, "secrets", 1), "tenant"), "acme");
	assert_int_equal(json_count(element(wanted, "secrets", 1), "line"), 11);
	assert_string_equal(json_text(element(wanted, "revocations", 2), "crl"), "list.pem");
	assert_null(element(empty, "policies", 0));
	for (const char *at = sample; *at; at++)
		end = *at == '\n' ? stpcpy(end, " \r\n") : mempcpy(end, at, 1);

	cleanup_json json_t *again = parsed(windows);

	assert_true(json_equal(again, wanted));
}

static void mistake_names_its_line_and_no_value(void **state)
{
	static const char *const cases[][2] = {
		{ "secrets: {T: HUSH}", "never in this file" },
		{ "secrets: {T: {value: HUSH, hosts: [a.test]}}", "never in this file" },
		{ "secrets: {T: {env: HUSH-1, hosts: [a.test]}}",
		  "name of an environment variable" },
		{ "secrets: {T=HUSH: absent}", "name" },
		{ "secrets: {T: {env: A, file: b, hosts: [a.test]}}", "one of file and env" },
		{ "secrets: {T: {env: A}}", "needs hosts" },
		{ "secrets: {T: absent, t: absent}", "letter case" },
		{ "secrets: {T: {env: A, hosts: [a.test], expires_at: soon}}", "a time like" },
		{ "policy: {cpus: 1}", "a policy's file" },
		{ "tenants: {a/b: {}}", "a tenant's name" },
		{ "templates: {a: {build: x, image: y}}", "image" },
		{ "templates: {a: {memory: 1G}}", "one of build" },
		{ "templates: {a: {build: x, memory: 512}}", "memory" },
		{ "templates: {a: {image: x, username: me}}", "password_env" },
		{ "templates: {a: {absent: false}}", "only be true" },
		{ "revoke: {serials: [xyz]}", "serial" },
		{ "template: {}", "template" },
	};
	json_t *wanted = NULL;
	struct error err;
	char text[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		snprintf(text, sizeof(text), "\n%s\n", cases[i][0]);
		assert_int_equal(apply_file_parse(span_text(text), &wanted, &err), -EINVAL);
		assert_contains(err.text, "line 2");
		assert_contains(err.text, cases[i][1]);
		assert_null(strstr(err.text, "HUSH"));
	}
}

static void any_cut_or_altered_file_is_refused_or_sound(void **state)
{
	char text[sizeof(sample)];
	size_t taken = 0;

	(void)state;
	for (size_t len = 0; len < sizeof(sample); len++)
		check_apply_file(span_of(sample, len));
	for (int i = 0; i < 2000; i++) {
		memcpy(text, sample, sizeof(text));
		text[random_below(sizeof(text) - 1)] = sample[random_below(sizeof(text) - 1)];
		taken += check_apply_file(span_text(text));
	}
	assert_in_range(taken, 50, 1950);
}

static void path_is_beside_the_file_and_never_an_option(void **state)
{
	static const char *const cases[][3] = {
		{ "all.yaml", "-x", "./-x" },
		{ "ops/all.yaml", "app", "./ops/app" },
		{ "/ops/all.yaml", "app", "/ops/app" },
		{ "ops/all.yaml", "/app", "/app" },
		{ "-", "-", "./-" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct path path = apply_path(&(struct apply){ .file = cases[i][0] }, cases[i][1]);

		assert_string_equal(path.text, cases[i][2]);
	}
}

static void template_gets_its_own_password_and_no_other(void **state)
{
	cleanup_json json_t *wanted = parsed(
		"templates:\n"
		"  a: {image: a.test/a, username: me, password_env: OF_A}\n"
		"  b: {image: b.test/b, username: me, password_env: " PASSWORD_VARIABLE "}\n");
	cleanup_json json_t *prepared = json_object();
	struct apply a = { .crew = { .at = &(struct member){ .name = "n" }, .is_operator = true },
			   .file = "all.yaml",
			   .templates = prepared };
	struct error err;
	json_t *wish;

	(void)state;
	setenv("KILN_FLEET", "fleet.yaml", 1);
	setenv("OF_A", "a", 1);
	setenv(PASSWORD_VARIABLE, "b", 1);
	json_for_each(wish, json_object_get(wanted, "templates")) {
		assert_int_equal(apply_templates.prepare(&a, wish, &err), 0);
		assert_string_equal(json_text(json_object_get(wish, "request"), "password"),
				    json_text(wish, "name"));
	}
	assert_int_equal(json_object_size(prepared), 2);
}

/* A copy of this program removes its own file, as an upgrade does, and then runs the test above. */
static void template_is_prepared_by_a_program_whose_file_has_gone(void **state)
{
	cleanup_buf struct buf program = BUF_INIT(GIB);
	int status;
	pid_t child;

	(void)state;
	assert_int_equal(file_read(AT_FDCWD, "/proc/self/exe", &program), 0);
	assert_int_equal(file_write(AT_FDCWD, "kiln", buf_span(&program), 0700), 0);
	assert_int_equal(posix_spawn(&child, "./kiln", NULL, NULL,
				     (char *[]){ "./kiln", "upgraded", NULL }, environ),
			 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_false(files_exist("kiln"));
}

static void add_item(json_t *items, char letter, const char *kind, const char *tenant,
		     const char *sandbox, const char *mounted)
{
	char id[ITEM_ID_SIZE] = "";
	json_t *volumes = json_array();

	for (; *mounted; mounted++)
		json_array_append_new(volumes, json_string(memset(id, *mounted, sizeof(id) - 1)));
	memset(id, letter, sizeof(id) - 1);
	json_array_append_new(items,
			      json_pack("{s:s,s:s,s:s,s:s,s:o}", "item", id, "kind", kind, "tenant",
					tenant, "sandbox", sandbox, "volumes", volumes));
}

static void sandbox_is_grouped_with_its_volumes_checkpoints_and_their_users(void **state)
{
	cleanup_json json_t *items = json_array();
	const json_t *group, *item;
	char found[32] = "", *end = found;

	(void)state;
	add_item(items, 'a', "sandbox", "acme", "one", "v");
	add_item(items, 'b', "sandbox", "acme", "two", "w");
	add_item(items, 'c', "checkpoint", "acme", "two", "");
	add_item(items, 'd', "checkpoint", "other", "two", "");
	add_item(items, 'e', "sandbox", "acme", "three", "vwz");
	add_item(items, 't', "template", "acme", "", "");
	add_item(items, '/', "volume", "acme", "", "");
	for (const char *letter = "vwx"; *letter; letter++)
		add_item(items, *letter, "volume", "acme", "", "");

	cleanup_json json_t *groups = items_group(items);

	json_for_each(group, groups) {
		json_for_each(item, group)
			*end++ = json_text(item, "item")[0];
		*end++ = ' ';
	}
	assert_string_equal(found, "vwcabe x d ");
}

static void pruning_keeps_what_any_kept_list_names(void **state)
{
	static const char *const lists[][3] = { { "2030-01-01T000000.000Z", "a.kiln", "b.kiln" },
						{ "2030-01-02T000000.000Z", "b.kiln", "c.kiln" },
						{ "2030-01-03T000000.000Z", "c.kiln", "d.kiln" } };
	cleanup_json json_t *newest = NULL;
	struct error err;
	struct path path;
	cleanup_close int items = backup_dir_open("b", &err);

	(void)state;
	assert_int_equal(backup_dir_open("b", &err), -EBUSY);
	assert_int_equal(backup_read("b", &newest, &path, &err), -ENOENT);
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		cleanup_json json_t *list = json_pack("{s:i,s:[{s:s},{s:s}]}", "kiln_backup", 1,
						      "items", "file", lists[i][1], "file",
						      lists[i][2]);

		snprintf(path.text, sizeof(path.text), "b/%s.json", lists[i][0]);
		assert_int_equal(json_dump_file(list, path.text, 0), 0);
		for (int f = 1; f < 3; f++)
			assert_int_equal(file_write(items, lists[i][f], span_text("x"), 0600), 0);
	}
	assert_int_equal(file_write(items, "notes.txt", span_text("x"), 0600), 0);
	assert_int_equal(backup_prune("b", items, 2, &err), 0);
	assert_false(files_exist("b/items/a.kiln") || files_exist("b/2030-01-01T000000.000Z.json"));
	assert_true(files_exist("b/items/b.kiln") && files_exist("b/items/notes.txt"));
	assert_int_equal(backup_read("b", &newest, &path, &err), 0);
	assert_contains(path.text, lists[2][0]);

	assert_int_equal(file_write(AT_FDCWD, path.text, span_text("{"), 0600), 0);
	assert_int_equal(backup_prune("b", items, 1, &err), -EBADMSG);
	assert_true(files_exist("b/items/b.kiln") && files_exist("b/2030-01-02T000000.000Z.json"));
	assert_false(backup_name_is_sound("../a.kiln"));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(file_is_read_however_it_was_saved),
		cmocka_unit_test(mistake_names_its_line_and_no_value),
		cmocka_unit_test(any_cut_or_altered_file_is_refused_or_sound),
		cmocka_unit_test(path_is_beside_the_file_and_never_an_option),
		cmocka_unit_test(template_gets_its_own_password_and_no_other),
		cmocka_unit_test_setup_teardown(
			template_is_prepared_by_a_program_whose_file_has_gone, temp_dir_enter,
			temp_dir_leave),
		cmocka_unit_test(sandbox_is_grouped_with_its_volumes_checkpoints_and_their_users),
		temp_dir_test(pruning_keeps_what_any_kept_list_names),
	};

	/* This program stands in for `kiln template`. */
	if (argc > 1 && strcmp(argv[1], "template") == 0)
		return printf("{\"password\":\"%s\"}", getenv(PASSWORD_VARIABLE) ?: "") < 0;
	if (argc > 1 && strcmp(argv[1], "upgraded") == 0) {
		assert_int_equal(unlink(argv[0]), 0);
		template_gets_its_own_password_and_no_other(NULL);
		return 0;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
