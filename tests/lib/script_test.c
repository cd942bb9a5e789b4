#include "tests/support/test.h"

#include "lib/script.h"

#define WORD span_of("a=b", 4)

static struct buf scripts[3];
static struct sandbox_spec spec;
static struct error err;

static struct span script_of(struct buf *script, const char *letters)
{
	const struct agent_msg frames[] = {
		['S' - 'A'] = { AGENT_SETUP, .context = { "u", "/", WORD } },
		['R' - 'A'] = { AGENT_SETUP, .context.cwd = "relative" },
		['N' - 'A'] = { AGENT_SETUP, .context.env = span_of("a", 2) },
		['T' - 'A'] = { AGENT_TRUST, .data = WORD },
		['X' - 'A'] = { AGENT_EXEC, .exec.argv = WORD },
		['C' - 'A'] = { AGENT_EXEC, .exec = { WORD, WORD } },
		['E' - 'A'] = { .type = AGENT_END },
		['F' - 'A'] = { .type = AGENT_FREEZE },
		['V' - 'A'] = { AGENT_SERVICE, .service.run = WORD },
		['Q' - 'A'] = { AGENT_SERVICE, .service = { WORD, .timeout_ms = 7 } },
	};

	buf_done(script);
	*script = BUF_INIT(MIB);
	for (; *letters; letters++)
		assert_int_equal(agent_put(script, &frames[*letters - 'A']), 0);
	return buf_span(script);
}

static int check(const char *setup, const char *prepare, const char *rehearse)
{
	spec.setup = script_of(&scripts[0], setup);
	spec.prepare = script_of(&scripts[1], prepare);
	spec.rehearse = script_of(&scripts[2], rehearse);
	return scripts_check(&spec, &err);
}

static void only_the_stated_shape_passes(void **state)
{
	static const char *const bad[][4] = {
		{ "", "", "XE", "settings" },
		{ "TS", "", "XE", "settings" },
		{ "SS", "", "XE", "settings" },
		{ "R", "", "XE", "absolute" },
		{ "N", "", "XE", "NAME=value" },
		{ "S", "", "", "commands" },
		{ "S", "", "XEV", "commands" },
		{ "S", "X", "XE", "commands" },
		{ "S", "XVE", "XE", "commands" },
		{ "S", "VE", "XE", "commands" },
		{ "S", "CE", "XE", "commands" },
		{ "S", "F", "XE", "commands" },
		{ "S", "VVVVVVVVVVVVVVVVV", "XE", "more than 16" },
	};

	(void)state;
	assert_int_equal(check("S", "", "XE"), 0);
	assert_int_equal(check("S", "XEVVVVVVVVXEVVVVVVVV", "XEXE"), 0);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(check(bad[i][0], bad[i][1], bad[i][2]), -EINVAL);
		assert_contains(err.text, bad[i][3]);
	}
}

static void a_script_that_is_cut_short_is_refused(void **state)
{
	struct span *parts[] = { &spec.setup, &spec.prepare, &spec.rehearse };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		assert_int_equal(check("S", "V", "XE"), 0);
		while (--parts[i]->len > 0)
			assert_int_equal(scripts_check(&spec, &err), -EINVAL);
	}
}

static void what_passes_after_damage_is_still_commands_and_services(void **state)
{
	struct agent_msg m;
	int passed = 0;

	(void)state;
	for (int round = 0; round < 500; round++) {
		check("S", "XEQV", "XE");
		random_fill(scripts[1].data + random_below(scripts[1].len), 1);
		if (scripts_check(&spec, &err) < 0)
			continue;
		passed++;
		for (struct cursor c = cursor_of(spec.prepare); c.left > 0;) {
			assert_int_equal(script_next(&c, &m), 1);
			assert_true(m.type == AGENT_EXEC || m.type == AGENT_END ||
				    m.type == AGENT_SERVICE);
		}
	}
	assert_in_range(passed, 1, 499);
}

static void the_services_time_is_summed_up_to_a_limit(void **state)
{
	(void)state;
	assert_int_equal(script_services_ms(script_of(scripts, "XE")), 0);
	assert_int_equal(script_services_ms(script_of(scripts, "QXEV")),
			 SERVICE_TIMEOUT_DEFAULT_MS + 7);
	assert_int_equal(script_services_ms(script_of(scripts, "VVVV")), SERVICES_WAIT_MAX_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_stated_shape_passes),
		cmocka_unit_test(a_script_that_is_cut_short_is_refused),
		cmocka_unit_test(what_passes_after_damage_is_still_commands_and_services),
		cmocka_unit_test(the_services_time_is_summed_up_to_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
