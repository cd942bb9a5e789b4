/* What a policy's text means, and which texts are mistakes. */
#include <stdio.h>

#include "lib/policy/clause.h"
#include "lib/policy/preset.h"
#include "tests/lib/policy_check.h"
#include "tests/support/test.h"

#define WORDS(text) span_of(text, sizeof(text))
#define ALLOW VERDICT_ALLOW
#define ASK VERDICT_ASK
#define DENY VERDICT_DENY

static const char example[] =
	"templates: [base, \"app-*\"]\n"
	"cpus: 2\n"
	"memory: 1G\n"
	"lifetime: 1h\n"
	"quota: {sandboxes: 10, memory: 8G, requests_per_second: 200}\n"
	"network:\n"
	"  allow: [pypi.org, \"GET api.github.com/repos/\"]\n"
	"  ask: [\"*.example.com\"]\n"
	"secrets: [GITHUB_TOKEN]\n"
	"volumes: {read: [project], write: [\"scratch-*\"]}\n"
	"files: {read: [/etc], write: [\"~\", /tmp], execute: [/usr]}\n"
	"commands:\n"
	"  allow: [\"git status\", \"git log **\", [grep, -n, \"*\", notes.txt], \"echo 'a b'\"]\n"
	"  ask: [\"git push **\"]\n"
	"  deny: [\"git push --force **\"]\n"
	"  env: [LANG, CI]\n"
	"children: {max: 3, depth: 1}\n"
	"labels:\n"
	"  private: {volumes: [project], secrets: [\"*\"]}\n"
	"  untrusted: {hosts: [\"*.example.com\"], uploads: [\"~/inbox\"]}\n";

/* The tenant's level, and below it a key's unless that is NULL. It lasts until the next call. */
static const struct authority *levels(const char *tenant, const char *key)
{
	static struct buf compiled[2] = { { .max = POLICY_BYTES_MAX },
					  { .max = POLICY_BYTES_MAX } };
	static struct authority a;
	struct error err;

	a = (struct authority){ key ? 2 : 1,
				{ { LEVEL_TENANT, .name = "acme" }, { LEVEL_KEY, .name = "k1" } } };
	for (uint32_t i = 0; i < a.count; i++) {
		compiled[i].len = 0;
		if (policy_compile(span_text(i ? key : tenant), &compiled[i], NULL, &err) < 0)
			fail_msg("%s", err.text);
		assert_true(check_policy(span_text(i ? key : tenant)));
		a.levels[i].policy = buf_span(&compiled[i]);
	}
	return &a;
}

static struct ruling deed(const struct authority *a, enum deed_kind kind, struct span words)
{
	return policy_judge_deed(a, &(struct deed){ .kind = kind, .words = words });
}

static struct ruling request(const struct authority *a, const char *name, const char *address,
			     uint16_t port, const char *method, const char *path)
{
	struct target target = { .port = port };

	snprintf(target.name, sizeof(target.name), "%s", name);
	assert_true(!address || ip_parse(address, &target.address) == 0);
	return policy_judge_target(a, &target, method, path);
}

#define assert_deed(a, kind, words, expected) \
	assert_int_equal(deed(a, kind, WORDS(words)).verdict, expected)
#define assert_command(a, words, expected) assert_deed(a, DEED_COMMAND, words, expected)
#define assert_host(a, name, address, port, expected) \
	assert_int_equal(request(a, name, address, port, NULL, NULL).verdict, expected)
#define assert_request(a, method, path, expected) \
	assert_int_equal(request(a, "h.test", NULL, 443, method, path).verdict, expected)

static void assert_rule(struct ruling ruling, const char *rule)
{
	assert_string_equal(ruling.rule, rule);
}

static void each_decision_names_its_rule(void **state)
{
	const struct authority *a = levels(example, "memory: 512M\npreset: strict");
	struct ruling denial;

	(void)state;
	assert_rule(deed(a, DEED_COMMAND, WORDS("git\0push\0--force")),
		    "tenant acme, line 15: commands.deny \"git push --force **\"");
	assert_rule(deed(a, DEED_COMMAND, WORDS("git\0push")),
		    "tenant acme, line 14: commands.ask \"git push **\"");
	assert_rule(deed(a, DEED_COMMAND, WORDS("git\0status")),
		    "tenant acme, line 13: commands.allow \"git status\"");
	assert_rule(deed(a, DEED_COMMAND, WORDS("id")),
		    "tenant acme, line 12: commands has no rule for it");
	assert_rule(policy_judge_name(a, NAMED_TEMPLATE, "tiny"),
		    "tenant acme, line 1: templates does not list it");
	assert_int_equal(policy_bound(a, BOUND_MEMORY_BYTES, &denial), 512 * MIB);
	assert_rule(denial, "key k1, line 1: memory 512M");
	assert_int_equal(level_bound(&a->levels[0], BOUND_CHILDREN, NULL), 3);
	assert_true(level_bound(&a->levels[1], BOUND_CHILDREN, NULL) == NO_BOUND);
	assert_rule(deed(levels("\npreset: Strict", NULL), DEED_WRITE, WORDS("/etc/ld.so.preload")),
		    "tenant acme, line 2: preset strict: files does not have the path under write");
	assert_rule(deed(levels("cpus: 1", ""), DEED_COMMAND, WORDS("id")), "");
}

static void a_rule_allows_its_own_vector_and_no_other(void **state)
{
	const struct authority *a = levels(example, NULL);

	(void)state;
	assert_command(a, "git\0status", ALLOW);
	assert_command(a, "/usr/bin/git\0status", ALLOW);
	assert_command(a, "git\0log", ALLOW);
	assert_command(a, "git\0log\0-p\0a b", ALLOW);
	assert_command(a, "grep\0-n\0a b\0notes.txt", ALLOW);
	assert_command(a, "echo\0a b", ALLOW);
	assert_command(a, "echo\0a\0b", DENY);
	assert_command(a, "git\0status\0-s", DENY);
	assert_command(a, "git status", DENY);
	assert_command(a, "git", DENY);
	assert_command(a, "./git\0status", DENY);
	assert_command(a, "/tmp/git\0status", DENY);
	assert_command(a, "/tmp/git\0push", DENY);
	assert_command(a, "/usr/bin/../../tmp/git\0status", DENY);
	assert_command(a, "grep\0-n\0a\0b\0notes.txt", DENY);
	a = levels("commands: {allow: [\"py*\", \"/opt/tools/*\", [echo, 'a\\*\\\\']]}", NULL);
	assert_command(a, "python3", ALLOW);
	assert_command(a, "py/../sh", DENY);
	assert_command(a, "/opt/tools/x", ALLOW);
	assert_command(a, "/opt/tools/../../bin/sh", DENY);
	assert_command(a, "echo\0a*\\", ALLOW);
	assert_command(a, "echo\0ab\\", DENY);
}

static void another_directory_or_padding_does_not_pass_a_denial(void **state)
{
	const struct authority *a = levels(
		"commands: {deny: [\"rm **\", /bin/dd, \"/opt/*\"], ask: [mv], otherwise: allow}",
		NULL);
	struct deed cut = { .kind = DEED_COMMAND, .words = WORDS("ls") };

	(void)state;
	assert_command(a, "/opt/../bin//rm\0-r", DENY);
	assert_command(a, "dd", DENY);
	assert_command(a, "/opt/x", DENY);
	assert_command(a, "./mv", ASK);
	assert_int_equal(policy_judge_deed(a, &cut).verdict, ALLOW);
	cut.cut = true;
	assert_int_equal(policy_judge_deed(a, &cut).verdict, DENY);
	cut.kind = DEED_SCRIPT;
	assert_int_equal(
		policy_judge_deed(levels("commands: {scripts: allow}", NULL), &cut).verdict, ALLOW);
	assert_int_equal(policy_judge_deed(levels("commands: {scripts: ask}", NULL), &cut).verdict,
			 DENY);
}

static void commands_close_every_other_way_in(void **state)
{
	static const char *const openings[DEED_KINDS] = {
		[DEED_SCRIPT] = "commands: {scripts: allow}",
		[DEED_CODE] = "commands: {code: ALLOW}",
		[DEED_TERMINAL] = "commands: {terminals: allow}",
		[DEED_INPUT] = "commands: {stdin: allow}",
		[DEED_PORT] = "commands: {ports: [80, 3000]}",
	};
	struct deed d = { .words = WORDS("sh\0-c\0a|b"), .port = 3000 };

	(void)state;
	for (d.kind = DEED_SCRIPT; d.kind <= DEED_PORT; d.kind++) {
		const char *wide = "commands: {allow: [\"**\"], otherwise: allow}";

		assert_int_equal(policy_judge_deed(levels(wide, NULL), &d).verdict, DENY);
		for (uint32_t open = DEED_SCRIPT; open <= DEED_PORT; open++)
			assert_int_equal(
				policy_judge_deed(levels(openings[open], NULL), &d).verdict,
				open == d.kind ? ALLOW : DENY);
	}
	assert_deed(levels("commands: {allow: [[sh, -c, a|b]]}", NULL), DEED_SCRIPT,
		    "/bin/sh\0-c\0a|b", ALLOW);
	assert_deed(levels("commands: {allow: [[sh, -c, a*]]}", NULL), DEED_SCRIPT, "sh\0-c\0a|b",
		    DENY);
	d = (struct deed){ .kind = DEED_COMMAND, .words = WORDS("cat"), .has_input = true };
	assert_int_equal(policy_judge_deed(levels("commands: {allow: [cat]}", NULL), &d).verdict,
			 DENY);
	assert_int_equal(policy_judge_deed(levels("commands: {allow: [cat], stdin: allow}", NULL),
					   &d)
				 .verdict,
			 ALLOW);
}

static void a_variable_passes_only_if_every_level_with_commands_names_it(void **state)
{
	const struct authority *a = levels(example, "commands: {env: [CI, PAGER]}");
	cleanup_buf struct buf names = BUF_INIT(KIB);

	(void)state;
	assert_int_equal(policy_passed_variables(a, &names), 0);
	assert_true(span_equal(buf_span(&names), WORDS("CI")));
	assert_false(policy_passes_variable(a, "PAGER"));
	assert_true(policy_passes_variable(levels("cpus: 1", example), "LANG"));
	assert_false(policy_has_commands(levels("preset: strict", NULL)));
}

static void the_host_refuses_the_paths_that_it_can_judge(void **state)
{
	const struct authority *a = levels(example, NULL);
	struct deed run = { .kind = DEED_COMMAND,
			    .words = WORDS("git\0status"),
			    .puts = WORDS("a\0/tmp/b") };

	(void)state;
	assert_deed(a, DEED_WRITE, "/tmp/a\0/home/user/b\0~/c\0d", ALLOW);
	assert_deed(a, DEED_READ, "/tmp\0/etc/hosts\0/usr/bin/git", ALLOW);
	assert_deed(a, DEED_WRITE, "/tmp/a\0/etc/hosts", DENY);
	assert_deed(a, DEED_WRITE, "/tmp/../etc/hosts", DENY);
	assert_deed(a, DEED_WRITE, "/tmpx", DENY);
	assert_deed(a, DEED_READ, "//var/./log", DENY);
	assert_int_equal(policy_judge_deed(a, &run).verdict, ALLOW);
	run.collects = WORDS("/var/*");
	assert_int_equal(policy_judge_deed(a, &run).verdict, DENY);
	assert_deed(levels("files: {read: [/]}", NULL), DEED_WRITE, "a", DENY);
}

static void names_and_labels_follow_their_patterns(void **state)
{
	const struct authority *a = levels(example, "labels: {untrusted: {volumes: [\"pro*\"]}}");
	uint32_t labels = 0;

	(void)state;
	assert_int_equal(policy_judge_name(a, NAMED_TEMPLATE, "base:v2").verdict, ALLOW);
	assert_int_equal(policy_judge_name(a, NAMED_TEMPLATE, "app-1").verdict, ALLOW);
	assert_int_equal(policy_judge_name(a, NAMED_SECRET, "github_token").verdict, ALLOW);
	assert_int_equal(policy_judge_name(a, NAMED_VOLUME_READ, "scratch-1").verdict, ALLOW);
	assert_int_equal(policy_judge_name(a, NAMED_VOLUME_WRITE, "project").verdict, DENY);
	assert_int_equal(policy_labels(a, LABELLED_VOLUME, "project"), LABELS_ALL);
	assert_int_equal(policy_labels(a, LABELLED_SECRET, "x"), LABEL_PRIVATE);
	assert_int_equal(policy_labels(a, LABELLED_UPLOAD, "/home/user/a/../inbox/m"),
			 LABEL_UNTRUSTED);
	assert_int_equal(policy_labels(a, LABELLED_UPLOAD, "m"), LABEL_UNTRUSTED);
	assert_int_equal(policy_labels(a, LABELLED_UPLOAD, "/home/user/inboxes"), 0);
	assert_int_equal(policy_host_labels(a, &(struct target){ .name = "a.example.com" }),
			 LABEL_UNTRUSTED);
	assert_int_equal(policy_host_labels(a, &(struct target){ .name = "example.com" }), 0);
	assert_int_equal(
		policy_judge_name(levels("secrets:\n#- a", NULL), NAMED_SECRET, "a").verdict, DENY);
	assert_false(labels_parse("private,secret", &labels));
	assert_true(labels == 0 && labels_parse("Private, untrusted", &labels) &&
		    labels == LABELS_ALL);
}

static void a_host_gets_the_best_that_it_may_come_to(void **state)
{
	const struct authority *a =
		levels("network:\n allow: [\"*\", 10.1.0.0/16]\n ask: [\"*.test:25\"]\n"
		       " deny: [bad.test, 203.0.113.0/24, \"preset:pypi\"]",
		       NULL);

	(void)state;
	assert_host(a, "h.test", NULL, 0, ALLOW);
	assert_host(a, "h.test", NULL, 25, ASK);
	assert_host(a, "bad.test", NULL, 0, DENY);
	assert_host(a, "pypi.org", NULL, 443, DENY);
	assert_host(a, "h.test", "203.0.113.1", 80, DENY);
	assert_host(a, "", "::ffff:203.0.113.1", 80, DENY);
	assert_host(a, "", "64:ff9b::203.0.113.1", 80, DENY);
	assert_host(a, "h.test", "10.1.0.1", 80, ALLOW);
	assert_host(a, "h.test", "10.2.0.1", 80, DENY);
	assert_deed(a, DEED_CONNECT, "BAD.test.", DENY);
	assert_deed(a, DEED_CONNECT, "198.51.100.1", ALLOW);
	assert_deed(a, DEED_CONNECT, "no host", DENY);
	assert_false(policy_has_request_rules(a));
}

static void no_spelling_of_a_request_passes_a_denial(void **state)
{
	static const char *const spellings[] = { "/admin",     "/admin/x?y", "/ADMIN",
						 "//admin",    "/%61dmin",   "/%2561dmin",
						 "/admin;x/y", "/;x/admin",  "/a/../admin",
						 "/\\admin" };
	const struct authority *a = levels(
		"network: {allow: [h.test], deny: [h.test/admin/], ask: [DELETE h.test]}", NULL);
	const struct target target = { "h.test", .port = 443 };

	(void)state;
	assert_host(a, "h.test", NULL, 443, ALLOW);
	assert_true(policy_needs_requests(a, &target) && policy_needs_methods(a, &target));
	assert_false(policy_needs_requests(a, &(struct target){ .name = "other.test" }));
	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		assert_request(a, "GET", spellings[i], DENY);
	assert_request(a, "GET", "/administrator", ALLOW);
	assert_request(a, "GET", "/?/admin", ALLOW);
	assert_request(a, "DELETE", "/a", ASK);
	assert_request(a, "delete", "/a", ASK);
}

static void only_the_node_or_a_tenant_can_lighten_the_log(void **state)
{
	(void)state;
	assert_true(policy_audits_lightly(levels("audit: light", "cpus: 1")));
	assert_false(policy_audits_lightly(levels("cpus: 1", "audit: light")));
	assert_false(policy_audits_lightly(levels("audit: light", "audit: full")));
}

static void a_damaged_level_allows_nothing(void **state)
{
	const struct authority a = { 1, { { LEVEL_NODE, "", policy_damaged() } } };

	(void)state;
	assert_true(policy_is_sound(policy_damaged()));
	for (uint32_t kind = 0; kind < DEED_KINDS; kind++)
		assert_deed(&a, kind, "a", DENY);
	assert_rule(policy_judge_name(&a, NAMED_TEMPLATE, "base"),
		    "node: damaged policy; an operator must apply it again");
}

static void a_mistake_is_named_with_its_line(void **state)
{
	static const char *const cases[][2] = {
		{ "cpus: 1\ncomands: {}",
		  "line 2: unknown key \"comands\"; the keys here are preset, templates, cpus," },
		{ "commands:\n  allow: []\n  denny: [rm]",
		  "line 3: commands: unknown key \"denny\"" },
		{ "damaged: true", "line 1: unknown key" },
		{ "cpus: 1\ncpus: 2", "line 2: duplicate key" },
		{ "memory: 512", "line 1: memory: 512 has no unit" },
		{ "cpus:", "expected a whole number" },
		{ "- a", "expected a map" },
		{ "commands: [ls]", "line 1: commands: expected a map" },
		{ "commands: {allow: ls}", "expected a list such as [\"git status\"]" },
		{ "commands:\n allow:\n - ls\n - ls | wc",
		  "line 4: commands.allow: \"ls | wc\" is not plain words" },
		{ "commands: {allow: [\"ls '*'\"]}", "is not plain words" },
		{ "commands: {allow: [\"git ** push\"]}", "** stands only for the last" },
		{ "commands: {allow: [\" \"]}", "starts with a program" },
		{ "commands: {deny: [[git push]]}", "put a comma between words" },
		{ "commands: {deny: [rm\xc2\xa0-r]}", "no-break space" },
		{ "commands: {allow: [[]]}", "starts with a program" },
		{ "commands: {allow: [[a, [b]]]}", "expected text" },
		{ "commands: {allow: [\"a\\0b\"]}", "NUL" },
		{ "commands: {scripts: true}",
		  "expected allow or ask or deny, but found \"true\"" },
		{ "commands: {stdin: ask}", "expected allow or deny" },
		{ "commands: {ports: [0]}", "out of range" },
		{ "commands: {env: [\"GIT_*\"]}", "name each in full" },
		{ "files: {read: [etc]}", "starts with / or ~/" },
		{ "files: {read: [~/..]}", "stays below" },
		{ "files: {read: [/tmp/*]}", "a path has no *" },
		{ "network: {allow: [GET,POST a.test]}", "a method without a host" },
		{ "secrets: [*]", "put it in quotes" },
		{ "templates: [base tiny]", "a comma between" },
		{ "children: {depth: 1}", "say how many" },
		{ "preset: lax", "there is strict" },
		{ "approvals: {timeout: 2d}", "out of range" },
	};
	cleanup_buf struct buf out = BUF_INIT(POLICY_BYTES_MAX);
	struct config_mistakes mistakes;
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(policy_compile(span_text(cases[i][0]), &out, &mistakes, &err),
				 -EINVAL);
		assert_contains(err.text, cases[i][1]);
		assert_int_equal(mistakes.count, 1);
	}
	assert_int_equal(policy_compile(span_text("audit: no\nx: 1\ncpus: 0"), &out, &mistakes,
					&err),
			 -EINVAL);
	assert_int_equal(mistakes.count, 3);
	assert_contains(err.text, "line 1: audit");
	assert_int_equal(out.len, 0);
}

static void a_list_and_a_policy_end_at_their_limits(void **state)
{
	cleanup_buf struct buf out = BUF_INIT(POLICY_BYTES_MAX);
	cleanup_json json_t *list = json_array(), *document = json_pack("{s:O}", "templates", list);
	char name[200] = "";
	struct error err;

	(void)state;
	while (json_array_size(list) < 1024)
		json_array_append_new(list, json_string("a"));
	assert_int_equal(policy_compile_json(document, &out, &err), 0);
	assert_true(policy_is_sound(buf_span(&out)));
	json_array_append_new(list, json_string("a"));
	assert_int_equal(policy_compile_json(document, &out, &err), -EINVAL);
	assert_string_equal(err.text, "templates: a list has at most 1024 items");
	json_array_clear(list);
	memset(name, 'a', sizeof(name) - 1);
	for (int i = 0; i < 400; i++) {
		json_array_append_new(list, json_string(name));
		out.len = 0;
		if (policy_compile_json(document, &out, &err) < 0)
			assert_contains(err.text, i < 300 ? "the rules pass 32 KiB" : " KiB");
		else
			assert_true(i < 160 && policy_is_sound(buf_span(&out)));
	}
	assert_contains(err.text, "at most 64 KiB");
}

static void json_and_a_windows_file_mean_what_the_yaml_does(void **state)
{
	cleanup_json json_t *document = json_pack("{s:f,s:{s:[s]}}", "cpus", 2.0, "commands",
						  "deny", "rm **");
	cleanup_buf struct buf out = BUF_INIT(POLICY_BYTES_MAX);
	const struct authority *a = levels(
		"\xef\xbb\xbf# a\r\n\r\ncpus: 2\r\ncommands:\r\n  deny:\r\n  - rm **\r\n", NULL);
	cleanup_json json_t *expected = policy_json(a->levels[0].policy);
	struct error err;

	(void)state;
	assert_int_equal(policy_compile_json(document, &out, &err), 0);

	cleanup_json json_t *found = policy_json(buf_span(&out));
	const struct authority own = { 1, { { LEVEL_SANDBOX, "", buf_span(&out) } } };

	assert_true(json_equal(found, expected));
	assert_rule(deed(&own, DEED_COMMAND, WORDS("rm")), "sandbox: commands.deny \"rm **\"");
	assert_int_equal(policy_compile_json(json_true(), &out, &err), -EINVAL);
	for (const struct policy_preset *preset = policy_presets; preset->name; preset++)
		assert_true(check_policy(span_text(preset->text)));
}

/* Saves and keys hold these bytes. */
static void the_compiled_layout_is_kept(void **state)
{
	static const char stored[] = "\x1b\x01\x00\x00\x00"
				     "\x1e\x02\x00\x0b\x00\x1e\x03\x00\x06\x00rm\xff\x00\xfe\x00"
				     "\x36\x04\x00\x08\x00\x01\x00\x00\x00\x00\x00\x00";

	(void)state;
	assert_true(span_equal(
		levels("commands:\n deny:\n - rm* **\naudit: light", NULL)->levels[0].policy,
		WORDS(stored)));
}

static void changed_bytes_are_refused_or_safe_to_judge_by(void **state)
{
	char text[sizeof(example) + 32];
	int texts = 0, sound = 0;

	(void)state;
	snprintf(text, sizeof(text), "%spreset: strict", example);

	const struct span compiled = levels(text, NULL)->levels[0].policy;

	for (int round = 0; round < 4000; round++) {
		struct span whole = round % 4 ? compiled : span_text(text);
		size_t len = random_below(4) ? whole.len : 1 + random_below(whole.len);
		cleanup_free uint8_t *bytes = memcpy(malloc(len), whole.data, len);

		bytes[random_below(len)] = random_below(2) ?
						   random_below(256) :
						   (uint8_t)"\0*\\ \n-/\xff\xfe"[random_below(9)];
		texts += check_policy(span_of(bytes, len));
		sound += policy_is_sound(span_of(bytes, len));
	}
	assert_in_range(texts, 20, 900);
	assert_in_range(sound, 200, 2800);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_decision_names_its_rule),
		cmocka_unit_test(a_rule_allows_its_own_vector_and_no_other),
		cmocka_unit_test(another_directory_or_padding_does_not_pass_a_denial),
		cmocka_unit_test(commands_close_every_other_way_in),
		cmocka_unit_test(a_variable_passes_only_if_every_level_with_commands_names_it),
		cmocka_unit_test(the_host_refuses_the_paths_that_it_can_judge),
		cmocka_unit_test(names_and_labels_follow_their_patterns),
		cmocka_unit_test(a_host_gets_the_best_that_it_may_come_to),
		cmocka_unit_test(no_spelling_of_a_request_passes_a_denial),
		cmocka_unit_test(only_the_node_or_a_tenant_can_lighten_the_log),
		cmocka_unit_test(a_damaged_level_allows_nothing),
		cmocka_unit_test(a_mistake_is_named_with_its_line),
		cmocka_unit_test(a_list_and_a_policy_end_at_their_limits),
		cmocka_unit_test(json_and_a_windows_file_mean_what_the_yaml_does),
		cmocka_unit_test(the_compiled_layout_is_kept),
		cmocka_unit_test(changed_bytes_are_refused_or_safe_to_judge_by),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
