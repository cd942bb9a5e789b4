/* Reading the requests that save a sandbox, and a create's lifecycle. */
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/sandbox/life_request.h"
#include "tests/gateway/save_checks.h"
#include "tests/gateway/script.h"

#define ROUNDS 3000
#define NAME_63 "123456789012345678901234567890123456789012345678901234567890123"

static struct storage_request q;
static struct lifecycle lifecycle;
static struct problem problem;

static int read_save(enum save_api api, const char *text)
{
	cleanup_json json_t *body = json_load_object(span_text(quoted(text)), "it", &problem);

	assert_non_null(body);
	return save_request_read(api, body, &q, &problem);
}

static int read_create(enum create_api api, const char *text)
{
	cleanup_json json_t *body = json_load_object(span_text(quoted(text)), "it", &problem);
	struct create_request request;
	int r = create_request_read(&request, api, body, NULL, &problem);

	lifecycle = request.order.lifecycle;
	create_request_done(&request);
	return r;
}

static void each_form_is_read_in_its_own_units(void **state)
{
	(void)state;
	assert_true(read_save(SAVE_V1_PAUSE, "{}") == 0 && q.action == STORAGE_PAUSE &&
		    !q.disk_only);
	assert_true(read_save(SAVE_V1_PAUSE, "{'disk_only':true}") == 0 && q.disk_only);
	assert_true(read_save(SAVE_E2B_PAUSE, "{'memory':false,'requireHealthyGuest':true}") == 0 &&
		    q.disk_only);
	assert_true(read_save(SAVE_E2B_SNAPSHOT, "{'name':'" NAME_63 "','memory':true}") == 0);
	assert_true(q.action == STORAGE_CHECKPOINT && !q.disk_only);
	assert_string_equal(q.name, NAME_63);
	assert_int_equal(read_save(SAVE_V1_ROLLBACK, "{'checkpoint':'c'}"), 0);
	assert_string_equal(q.name, "c");
	assert_true(read_save(SAVE_E2B_FORK, "{}") == 0 && q.limit == 1 && q.life_ms == 300000);
	assert_true(read_save(SAVE_E2B_FORK, "{'count':64,'timeout':7}") == 0 && q.life_ms == 7000);
	assert_int_equal(q.limit, 64);
	assert_true(read_save(SAVE_V1_FORK, "{'timeout_ms':7}") == 0 && q.life_ms == 7);
	assert_int_equal(read_save(SAVE_E2B_RETENTION, "{'pausedRetentionSeconds':3153600000}"), 0);
	assert_int_equal(q.retention_ms, SANDBOX_RETENTION_MAX_MS);
	assert_int_equal(read_save(SAVE_E2B_RETENTION, "{'pausedRetentionSeconds':null}"), 0);
	assert_int_equal(q.retention_ms, 0);
}

static void what_is_wrong_is_refused_by_name(void **state)
{
	static const struct {
		enum save_api api;
		const char *body, *cause;
	} cases[] = {
		{ SAVE_V1_PAUSE, "{'memory':false}", "unknown field \"memory\"" },
		{ SAVE_E2B_PAUSE, "{'memory':0}", "memory must be true or false" },
		{ SAVE_V1_CHECKPOINT, "{'name':'" NAME_63 "4'}", "name is over 63 bytes" },
		{ SAVE_V1_CHECKPOINT, "{'name':'a\\u0000b'}", "no NUL" },
		{ SAVE_V1_ROLLBACK, "{}", "checkpoint is required" },
		{ SAVE_V1_ROLLBACK, "{'name':'a'}", "unknown field \"name\"" },
		{ SAVE_V1_FORK, "{'count':0}", "from 1 to 64" },
		{ SAVE_E2B_FORK, "{'count':65}", "from 1 to 64" },
		{ SAVE_E2B_FORK, "{'timeout':604801}", "from 1 to 604800" },
		{ SAVE_E2B_RETENTION, "{}", "is required" },
		{ SAVE_E2B_RETENTION, "{'pausedRetentionSeconds':3599}",
		  "from 3600 to 3153600000" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(read_save(cases[i].api, cases[i].body) < 0);
		assert_contains(problem.message, cases[i].cause);
	}
}

static void lifecycle_is_read_in_both_apis(void **state)
{
	(void)state;
	assert_int_equal(read_create(CREATE_V1,
				     "{'on_timeout':'pause','auto_resume':true,'retention_ms':5}"),
			 0);
	assert_true(lifecycle.on_timeout == TIMEOUT_PAUSE && lifecycle.auto_resume);
	assert_int_equal(lifecycle.retention_ms, 5);
	assert_int_equal(read_create(CREATE_E2B, "{'autoPause':true,'autoPauseMemory':false,"
						 "'pausedRetentionSeconds':3600}"),
			 0);
	assert_true(lifecycle.on_timeout == TIMEOUT_PAUSE_DISK && !lifecycle.auto_resume);
	assert_int_equal(lifecycle.retention_ms, 3600000);
	assert_int_equal(read_create(CREATE_E2B,
				     "{'autoPauseMemory':false,'autoResume':{'enabled':true}}"),
			 0);
	assert_true(lifecycle.on_timeout == TIMEOUT_KILL && lifecycle.auto_resume);

	assert_true(read_create(CREATE_V1, "{'on_timeout':'sleep'}") < 0);
	assert_contains(problem.message, "kill, pause or pause_disk");
	assert_true(read_create(CREATE_V1, "{'on_timeout':'pause_disk','auto_resume':true}") < 0);
	assert_contains(problem.message, "cannot resume by itself");
	assert_true(read_create(CREATE_E2B, "{'autoResume':true}") < 0);
	assert_contains(problem.message, "autoResume must be an object");
}

static void damaged_requests_are_refused_or_sound(void **state)
{
	static const char *const bodies[] = {
		"{'name':'before','memory':false}",
		"{'count':16,'timeout':60}",
		"{'checkpoint':'before'}",
		"{'pausedRetentionSeconds':86400}",
		"{'on_timeout':'pause_disk','auto_resume':false,'retention_ms':10}",
		"{'autoPause':true,'autoPauseMemory':true,'autoResume':{'enabled':true}}",
	};
	int taken = 0;

	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		cleanup_buf struct buf text = TEST_BUF;

		put_text(&text, quoted(bodies[random_below(ARRAY_LEN(bodies))]));
		damage(&text);
		taken += check_save_request(buf_span(&text)) > 0;
	}
	assert_in_range(taken, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_form_is_read_in_its_own_units),
		cmocka_unit_test(what_is_wrong_is_refused_by_name),
		cmocka_unit_test(lifecycle_is_read_in_both_apis),
		cmocka_unit_test(damaged_requests_are_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
