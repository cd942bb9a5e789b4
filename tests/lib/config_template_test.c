#include "tests/support/test.h"

#include "lib/config/template_file.h"
#include "lib/msg/agent_msg.h"

#define HEAD "format: 1\nmemory: 64M\ncpus: 1\ndisk: 1G\nuser: root\n"

static struct template_file file;
static struct error err;

static struct agent_msg take(struct buf *script, enum agent_msg_type type)
{
	struct agent_msg m;
	int len = agent_take(buf_span(script), &m);

	assert_true(len > 0);
	assert_int_equal(m.type, type);
	buf_drop(script, len);
	return m;
}

static void assert_strings(struct span got, const char *wanted, size_t size)
{
	assert_int_equal(got.len, size);
	assert_memory_equal(got.data, wanted, size);
}

static void scripts_become_frames_for_the_agent(void **state)
{
	(void)state;

	static const char env[] = "A=1\0B=", first[] = "sh\0-c\0", second[] = "true";

	assert_int_equal(template_file_parse(
				 span_text(HEAD
					   "env: {A: 1, B: ''}\nrehearse: [[sh, -c, ''], [true]]"),
				 &file, &err),
			 0);

	struct agent_msg setup = take(&file.setup, AGENT_SETUP);

	assert_string_equal(setup.context.user, "root");
	assert_strings(setup.context.env, env, sizeof(env));
	assert_strings(take(&file.rehearse, AGENT_EXEC).exec.argv, first, sizeof(first));
	take(&file.rehearse, AGENT_END);
	assert_strings(take(&file.rehearse, AGENT_EXEC).exec.argv, second, sizeof(second));
	take(&file.rehearse, AGENT_END);
	assert_int_equal(file.setup.len + file.prepare.len + file.rehearse.len, 0);
	template_file_done(&file);
}

static void services_follow_the_commands_to_prepare(void **state)
{
	(void)state;

	static const char text[] = HEAD "cwd: /app\nrehearse: [[a]]\nservices:\n"
					"- {run: [b, c], ready: [d], start: Clone, user: www,\n"
					"   restart: true, timeout: 2m}\n"
					"- run: [e]\nprepare: [[f]]";

	assert_int_equal(template_file_parse(span_text(text), &file, &err), 0);
	assert_string_equal(take(&file.setup, AGENT_SETUP).context.cwd, "/app");
	take(&file.prepare, AGENT_EXEC);
	take(&file.prepare, AGENT_END);

	struct agent_service s = take(&file.prepare, AGENT_SERVICE).service;

	assert_strings(s.run, "b\0c", 4);
	assert_strings(s.ready, "d", 2);
	assert_string_equal(s.user, "www");
	assert_true(s.per_clone && s.restart && s.timeout_ms == 120000);
	s = take(&file.prepare, AGENT_SERVICE).service;
	assert_strings(s.run, "e", 2);
	assert_false(s.ready.len || s.user[0] || s.per_clone || s.restart || s.timeout_ms);
	assert_int_equal(file.prepare.len, 0);
	template_file_done(&file);
}

#define SERVICES HEAD "rehearse: [[a]]\nservices:\n"
#define FOUR(text) text text text text

static void mistakes_are_named_with_their_line_and_cure(void **state)
{
	(void)state;

	static const char *const cases[][2] = {
		{ "", "line 1: the key \"format\" is missing" },
		{ "newer: key\nformat: 2", "line 2: format: this kiln reads format 1 only" },
		{ HEAD, "\"rehearse\" is missing" },
		{ HEAD "rehearse: []", "line 6: rehearse: it needs a command" },
		{ HEAD "rehearse: [[]]", "a command is empty" },
		{ HEAD "rehearse:\n - sh -c true",
		  "line 7: rehearse: expected a list such as [echo, hello]" },
		{ HEAD "rehearse: [[[a]]]", "expected text, but found a list" },
		{ HEAD "rehearse: [[a]]\nenv: {A=B: c}", "write NAME: value" },
		{ HEAD "rehearse: [[a]]\nfrom: b", "unknown key \"from\"" },
		{ HEAD "rehearse: [[a]]\ncwd: app", "line 7: cwd: expected an absolute path" },
		{ SERVICES "- ready: [a]", "line 8: services: the key \"run\" is missing" },
		{ SERVICES "- run: nginx -g", "expected a list such as" },
		{ SERVICES "- {run: [a], ready: []}", "a command is empty" },
		{ SERVICES "- {run: [a], start: boot}", "expected snapshot or clone" },
		{ SERVICES "- {run: [a], timeout: 11m}", "10m" },
		{ SERVICES "- {run: [a], command: b}", "unknown key \"command\"" },
		{ SERVICES FOUR(FOUR("- run: [a]\n")) "- run: [a]", "at most 16" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(template_file_parse(span_text(cases[i][0]), &file, &err), -EINVAL);
		assert_contains(err.text, cases[i][1]);
	}
}

static void a_script_is_whole_or_refused_for_its_size(void **state)
{
	(void)state;

	static char text[2 * SCRIPT_MAX];

	for (int round = 0; round < 200; round++) {
		int len = (int)SCRIPT_MAX - 60 + (int)random_below(100);

		snprintf(text, sizeof(text), HEAD "rehearse: [[%0*d]]", len, 0);
		if (template_file_parse(span_text(text), &file, &err) < 0) {
			assert_true(len > (int)SCRIPT_MAX - 32);
			assert_contains(err.text, "over 16 KiB");
			continue;
		}
		assert_true(file.rehearse.len <= SCRIPT_MAX);
		assert_int_equal(take(&file.rehearse, AGENT_EXEC).exec.argv.len, len + 1);
		take(&file.rehearse, AGENT_END);
		template_file_done(&file);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(scripts_become_frames_for_the_agent),
		cmocka_unit_test(services_follow_the_commands_to_prepare),
		cmocka_unit_test(mistakes_are_named_with_their_line_and_cure),
		cmocka_unit_test(a_script_is_whole_or_refused_for_its_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
