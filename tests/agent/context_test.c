#include "tests/agent/rig.h"

static struct context own;

/* The value of the one variable of that name, or NULL. */
static const char *lookup(const struct buf *env, const char *name_and_sign)
{
	struct cursor c = cursor_of(buf_span(env));
	const char *variable, *value = NULL;

	while (cursor_string(&c, &variable) == 0) {
		if (strncmp(variable, name_and_sign, strlen(name_and_sign)) == 0) {
			assert_null(value);
			value = variable + strlen(name_and_sign);
		}
	}
	return value;
}

static void merge(struct span request, struct buf *env)
{
	struct agent_msg m = { AGENT_CONTEXT, .context.env = request };
	struct error err;

	own = CONTEXT_INIT;
	assert_int_equal(context_set(&own, &m, &rig.defaults, &err), 0);
	assert_int_equal(context_environment(&own, NULL, env), 0);
	context_done(&own);
}

static void last_value_of_each_name_wins_over_template_and_account(void **state)
{
	static const char *const names[] = { "HOME=", "USER=", "LOGNAME=", "SHELL=",
					     "A=",    "AB=",   "a=" };

	for (int round = 0; round < 200; round++) {
		cleanup_buf struct buf request = BUF_INIT(KIB), env = BUF_INIT(CONTEXT_ENV_MAX);
		static const char *const values[] = { "", "1", "2", "A=1", "two\nlines" };
		const char *model[ARRAY_LEN(names)] = { *state, "tester", "tester", "/bin/sh" };

		rig.defaults.env.len = 0;
		for (int left = random_below(12), own_count = random_below(8); left > 0; left--) {
			struct buf *layer = left > own_count ? &rig.defaults.env : &request;
			size_t i = random_below(ARRAY_LEN(names));

			model[i] = values[random_below(ARRAY_LEN(values))];
			buf_put(layer, names[i], strlen(names[i]));
			buf_put_string(layer, model[i]);
		}
		merge(buf_span(&request), &env);
		assert_contains(lookup(&env, "PATH="), ":/usr/bin:");
		for (size_t i = 0; i < ARRAY_LEN(names); i++)
			assert_string_equal(lookup(&env, names[i]) ?: "unset", model[i] ?: "unset");
	}
}

static void two_environments_at_their_limit_fit_together(void **state)
{
	static char big[AGENT_STRINGS_MAX] = "A=";
	cleanup_buf struct buf env = BUF_INIT(CONTEXT_ENV_MAX);

	(void)state;
	memset(big + 2, 'x', sizeof(big) - 3);
	buf_put(&rig.defaults.env, big, sizeof(big));
	big[0] = 'B';
	merge(span_of(big, sizeof(big)), &env);
	assert_int_equal(strlen(lookup(&env, "A=")), sizeof(big) - 3);
	assert_int_equal(strlen(lookup(&env, "B=")), sizeof(big) - 3);
}

static void command_is_found_by_its_own_path_and_gets_nothing_of_the_agents(void **state)
{
	(void)state;
	setenv("AGENT_ONLY", "1", 1);
	rig_send(&(struct agent_msg){ AGENT_CONTEXT, .context.env = STRINGS("PATH=tools") });
	rig_put("tools/tool", 0755, span_text("#!/bin/sh\necho \"${AGENT_ONLY-unset}\"\n"));
	rig_send(&(struct agent_msg){ AGENT_EXEC, .exec.argv = STRINGS("tool") });
	rig_end();
	rig_finish();
	assert_stdout("unset\n");
	assert_non_null(getenv("AGENT_ONLY"));
}

static void joined_path_must_fit(void **state)
{
	char path[PATH_MAX] = "", full[PATH_MAX];
	struct error err;

	memset(path, 'x', PATH_MAX - strlen(*state) - 2);
	assert_int_equal(context_path(&rig.defaults, path, full, &err), 0);
	assert_int_equal(strlen(full), PATH_MAX - 1);
	path[strlen(path)] = 'x';
	assert_int_equal(context_path(&rig.defaults, path, full, &err), -ENAMETOOLONG);
	assert_contains(err.text, "4095 bytes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(last_value_of_each_name_wins_over_template_and_account),
		rig_test(two_environments_at_their_limit_fit_together),
		rig_test(command_is_found_by_its_own_path_and_gets_nothing_of_the_agents),
		rig_test(joined_path_must_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
