#include "tests/keeper/rig.h"

#include <stdio.h>
#include <sys/socket.h>

static void bad_body_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "config is missing" },
		{ "{\"config\":null}", "config is missing" },
		{ "[]", "JSON object" },
		{ "{\"config\":", "not valid JSON" },
		{ "{\"config\":\"\xff\"}", "not valid JSON" },
		{ "{\"config\":\"\",\"config\":\"\"}", "duplicate" },
		{ "{\"config\":1}", "config must be a string" },
		{ "{\"config\":\"a\\u0000\"}", "NUL" },
		{ "{\"config\":\"\",\"dry_run\":1}", "dry_run must be true or false" },
		{ "{\"config\":\"\",\"revert_after_s\":9.5}", "whole number" },
		{ "{\"dryrun\":true}", "\"dryrun\"; this request takes config, revert_after_s, " },
	};
	static char large[ADMIN_REQUEST_MAX + 1];

	(void)state;
	rig_boot();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(rig_reply(rig_send(ADMIN_CONFIG_APPLY, span_text(cases[i][0]))),
				 ADMIN_INVALID);
		assert_contains(rig.reply, cases[i][1]);
	}
	assert_int_equal(rig_reply(rig_send(ADMIN_CONFIG_GET, span_text("a=1"))), ADMIN_INVALID);
	memset(large, '[', sizeof(large));
	assert_int_equal(rig_reply(rig_send(ADMIN_REBOOT, span_of(large, MIB))), ADMIN_INVALID);
	assert_contains(rig.reply, "over 64 values");
	memset(large, ' ', sizeof(large));
	large[0] = '{';
	large[1] = '}';
	assert_int_equal(rig_reply(rig_send(ADMIN_REBOOT, span_of(large, sizeof(large)))),
			 ADMIN_INVALID);
	assert_contains(rig.reply, "over 2 MiB");
	assert_int_equal(rig_reply(rig_send(ADMIN_REBOOT, span_of(large, ADMIN_REQUEST_MAX))),
			 ADMIN_DONE);
}

static void damaged_bodies_get_an_answer_and_change_nothing(void **state)
{
	(void)state;
	rig_boot();
	disk.written_bytes = 0;
	for (int i = 0; i < 300; i++) {
		cleanup_json json_t *body = json_pack("{ss}", "certificate", rig.ca.cert);
		cleanup_free char *text = json_dumps(body, 0);
		size_t len = strlen(text);

		random_fill(text + random_below(len), 1);
		len = i % 4 ? len : random_below(len);
		assert_int_equal(rig_reply(rig_send(ADMIN_CERTIFICATE_SET, span_of(text, len))),
				 ADMIN_INVALID);
	}
	assert_int_equal(disk.written_bytes, 0);
}

static void slow_streams_hold_up_nobody_and_are_bounded(void **state)
{
	int slow[REQUESTS_MAX];

	(void)state;
	rig_boot();
	for (int i = 0; i < REQUESTS_MAX; i++) {
		assert_int_equal(rig_call(ADMIN_CONFIG_GET, NULL), ADMIN_DONE);
		slow[i] = rig_open(ADMIN_REBOOT);
	}
	assert_int_equal(rig_call(ADMIN_CONFIG_GET, NULL), ADMIN_UNAVAILABLE);
	assert_contains(rig.reply, "16 operators' requests");
	rig_pass(REQUEST_STEP_MS - 1);
	assert_int_equal(rig_reply(slow[0]), NO_REPLY);
	rig_pass(1);
	for (int i = 0; i < REQUESTS_MAX; i++)
		assert_int_equal(rig_reply(slow[i]), ADMIN_INVALID);
	assert_int_equal(rig_call(ADMIN_CONFIG_GET, NULL), ADMIN_DONE);
}

static void reply_that_is_not_taken_is_dropped(void **state)
{
	struct record *record = &rig.keeper.record;

	(void)state;
	rig_boot();
	for (; record->revoked_count < REVOCATIONS_MAX; record->revoked_count++)
		memset(record->revoked[record->revoked_count].id.serial, 'a', 64);

	cleanup_close int deaf = rig_send(ADMIN_REVOCATIONS_GET, span_text(""));

	assert_int_equal(rig_call(ADMIN_REVOCATIONS_GET, NULL), ADMIN_DONE);
	assert_int_equal(rig.keeper.requests[0].state, REQUEST_WRITING);
	rig_pass(REQUEST_STEP_MS);
	assert_int_equal(rig.keeper.requests[0].state, REQUEST_FREE);
}

static void stream_that_is_closed_is_no_request(void **state)
{
	(void)state;
	rig_boot();
	close(rig_open(ADMIN_POWEROFF));
	rig_pass(0);
	rig_pass(REPLY_LEAD_MS);
	assert_int_equal(rig.heard[CORE_POWEROFF], 0);
	assert_int_equal(rig_reply(rig_open(ADMIN_LOGS)), CLOSED);
}

static void node_ends_after_the_reply(void **state)
{
	(void)state;
	for (int reboot = 0; reboot < 2; reboot++) {
		rig_boot();
		assert_int_equal(rig_call(reboot ? ADMIN_REBOOT : ADMIN_POWEROFF, NULL),
				 ADMIN_DONE);
		assert_int_equal(rig_call(reboot ? ADMIN_POWEROFF : ADMIN_REBOOT, NULL),
				 ADMIN_CONFLICT);
		rig_pass(REPLY_LEAD_MS - 1);
		assert_int_equal(rig.heard[CORE_REBOOT] + rig.heard[CORE_POWEROFF], 0);
		rig_pass(1);
		assert_int_equal(rig.heard[CORE_REBOOT], reboot);
		assert_int_equal(rig.heard[CORE_POWEROFF], !reboot);
	}
}

static void each_selftest_gets_cores_own_answer(void **state)
{
	(void)state;
	rig_boot();

	int streams[3];

	for (size_t i = 0; i < ARRAY_LEN(streams); i++)
		streams[i] = rig_send(ADMIN_SELFTEST, span_text("{}"));
	assert_int_equal(rig_reply(streams[0]), NO_REPLY);
	rig_answer(CORE_SELFTEST, "");
	assert_int_equal(rig_reply(streams[0]), ADMIN_DONE);
	assert_string_equal(rig_member("template"), SELFTEST_TEMPLATE);
	rig_answer(CORE_SELFTEST, "no room");
	assert_int_equal(rig_reply(streams[1]), ADMIN_UNAVAILABLE);
	assert_string_equal(rig.reply, "no room");
	rig_pass(REQUEST_STEP_MS);
	assert_int_equal(rig_reply(streams[2]), ADMIN_UNAVAILABLE);
	assert_int_equal(rig.heard[CORE_SELFTEST], 3);
}

static void keeper_gives_up_when_core_has_gone(void **state)
{
	(void)state;
	rig_boot();
	shutdown(rig.core, SHUT_RDWR);
	keeper_wait(&rig.keeper, rig.now_ms);
	keeper_work(&rig.keeper, rig.now_ms);
	assert_true(rig.keeper.broken);
}

static void body_is_parsed_up_to_its_limit_of_values(void **state)
{
	char text[2 * 65 + 1];

	(void)state;
	rig_boot();
	for (size_t depth = 64; depth <= 65; depth++) {
		memset(text, '[', depth);
		memset(text + depth, ']', depth);
		assert_int_equal(rig_reply(rig_send(ADMIN_REBOOT, span_of(text, 2 * depth))),
				 ADMIN_INVALID);
		assert_contains(rig.reply,
				depth == 64 ? "must be a JSON object" : "over 64 values");
	}
}

static void times_of_an_update_have_bounds(void **state)
{
	static const struct {
		const char *name, *words;
		int min_s;
	} times[] = { { "drain_s", "from 1 to 86400", 1 }, { "trial_s", "from 10 to 86400", 10 } };

	(void)state;
	rig_boot();
	for (size_t i = 0; i < ARRAY_LEN(times); i++) {
		const int taken[] = { times[i].min_s, 86400 },
			  past[] = { taken[0] - 1, taken[1] + 1 };

		for (size_t end = 0; end < 2; end++) {
			rig.heard[CORE_UPDATE] = 0;
			assert_int_equal(rig_call(ADMIN_UPDATE_START, "{si}", times[i].name,
						  past[end]),
					 ADMIN_INVALID);
			assert_contains(rig.reply, times[i].words);
			/* Core would answer this one. */
			assert_int_equal(rig_call(ADMIN_UPDATE_START, "{si}", times[i].name,
						  taken[end]),
					 CLOSED);
			assert_int_equal(rig.heard[CORE_UPDATE], 1);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(bad_body_is_refused_with_its_cause),
		rig_test(damaged_bodies_get_an_answer_and_change_nothing),
		rig_test(slow_streams_hold_up_nobody_and_are_bounded),
		rig_test(reply_that_is_not_taken_is_dropped),
		rig_test(stream_that_is_closed_is_no_request),
		rig_test(node_ends_after_the_reply),
		rig_test(each_selftest_gets_cores_own_answer),
		rig_test(keeper_gives_up_when_core_has_gone),
		rig_test(body_is_parsed_up_to_its_limit_of_values),
		rig_test(times_of_an_update_have_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
