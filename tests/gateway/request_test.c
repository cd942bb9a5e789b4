#include "tests/gateway/request_check.h"
#include "tests/gateway/script.h"

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

static struct problem problem;
static struct http_request request;
static struct visit visit;

static int address(const char *path, struct span headers)
{
	request = (struct http_request){ .path = span_text(path), .headers = headers };
	visit = (struct visit){ .request = &request };
	return addressee_in_headers(&visit, &problem);
}

static void an_unvouched_caller_reaches_only_the_data_plane(void **state)
{
	(void)state;
	assert_int_equal(address("/sandboxes", BYTES("")), 0);
	assert_int_equal(address("/sandboxes", BYTES("kiln-caller\0anything\0")), -EINVAL);
	assert_int_equal(problem.code, PROBLEM_BAD_TOKEN);
	assert_int_equal(address("/files", BYTES("Kiln-Caller\0\0")), 0);
	assert_int_equal(visit.pass.caller, CALLER_ANONYMOUS);
	assert_int_equal(address("/sandboxes", BYTES("Kiln-Caller\0preview\0E2b-Sandbox-Id\0a\0")),
			 0);
	assert_int_equal(visit.dialect, DIALECT_ENVD);
	assert_int_equal(visit.pass.caller, CALLER_PREVIEW);
	assert_int_equal(visit.number, ENVD_PORT);
}

static void a_port_is_a_number_in_range(void **state)
{
	(void)state;
	assert_int_equal(address("/", BYTES("E2b-Sandbox-Id\0a\0E2b-Sandbox-Port\00065535\0")), 0);
	assert_int_equal(visit.number, 65535);
	assert_int_equal(address("/", BYTES("E2b-Sandbox-Id\0a\0E2b-Sandbox-Port\00065536\0")),
			 -EINVAL);
	assert_int_equal(address("/", BYTES("E2b-Sandbox-Id\0a\0E2b-Sandbox-Port\0000\0")),
			 -EINVAL);
	assert_int_equal(address("/", BYTES("E2b-Sandbox-Id\0a\0E2b-Sandbox-Port\0+80\0")),
			 -EINVAL);
}

static void an_id_that_is_too_long_is_not_cut_to_another(void **state)
{
	char path[SANDBOX_ID_SIZE + 2] = "/";

	(void)state;
	memset(path + 1, 'a', SANDBOX_ID_SIZE - 1);
	address(path, BYTES(""));
	assert_true(addressee_in_path(&visit, "/{id}"));
	assert_string_equal(visit.pass.sandbox, path + 1);
	path[SANDBOX_ID_SIZE] = 'a';
	address(path, BYTES(""));
	assert_true(addressee_in_path(&visit, "/{id}"));
	assert_string_equal(visit.pass.sandbox, "?");
}

static void a_pattern_fits_whole_paths(void **state)
{
	(void)state;
	address("/s/abc/p/80/x/y", BYTES(""));
	assert_false(addressee_in_path(&visit, "/s/{id}"));
	assert_false(addressee_in_path(&visit, "/s/{pid}/*"));
	assert_string_equal(visit.pass.sandbox, "");
	assert_true(addressee_in_path(&visit, "/s/{id}/p/{port}*"));
	assert_string_equal(visit.pass.sandbox, "abc");
	assert_int_equal(visit.number, 80);
	assert_true(span_equal(visit.rest, span_text("/x/y")));
}

static void parameters_are_checked_by_name(void **state)
{
	static const char *const bad[] = { "n=",   "n=0",     "n=10", "n=-1",
					   "n=1x", "n=1&n=1", "n=%",  "n=18446744073709551617" };
	static const char *const names[] = { "n", NULL };
	uint64_t number = 5;

	(void)state;
	assert_int_equal(query_number(span_text("nn=1"), "n", 1, 9, &number, &problem), 0);
	assert_int_equal(query_number(span_text("m&n=%39"), "n", 1, 9, &number, &problem), 1);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(query_number(span_text(bad[i]), "n", 1, 9, &number, &problem),
				 -EINVAL);
	assert_int_equal(number, 9);
	assert_int_equal(query_check(span_text("n=1"), names, &problem), 0);
	assert_int_equal(query_check(span_text("n=1&other"), names, &problem), -EINVAL);
	assert_contains(problem.message, "\"other\"");
}

static void a_frame_is_refused_by_its_head_alone(void **state)
{
	struct span message;

	(void)state;
	assert_int_equal(connect_take(BYTES("\0\0\0\1\0"), 256, &message, &problem), 0);
	assert_int_equal(connect_take(BYTES("\0\0\0\1\1"), 256, &message, &problem), -EINVAL);
	assert_int_equal(problem.code, PROBLEM_TOO_LARGE);
	assert_int_equal(connect_take(BYTES("\1\0\0\0\2"), 256, &message, &problem), -EINVAL);
	assert_contains(problem.message, "flags 1");
}

static void frames_are_written_as_connect_has_them(void **state)
{
	cleanup_json json_t *value = json_pack("{s:i}", "a", 1);
	cleanup_buf struct buf out = TEST_BUF;

	(void)state;
	connect_put(&out, value);
	connect_put_end(&out, NULL);
	connect_put_end(&out, value);
	assert_true(span_equal(
		buf_span(&out),
		BYTES("\0\0\0\0\7{\"a\":1}\2\0\0\0\2{}\2\0\0\0\21{\"error\":{\"a\":1}}")));
}

static void damaged_requests_break_no_rule(void **state)
{
	const struct span samples[] = {
		BYTES("/s/abc/p/80/&n=3\0Kiln-Caller\0preview\0E2b-Sandbox-Id\0a\0E2b-Sandbox-Port\00080\0"),
		BYTES("\0\0\0\0\7{\"a\":1}\0\0\0\0\2{}"),
	};

	(void)state;
	for (int round = 0; round < 20000; round++) {
		cleanup_buf struct buf bytes = TEST_BUF;

		buf_put(&bytes, samples[round % 2].data, samples[round % 2].len);
		damage(&bytes);
		check_request_head(buf_span(&bytes));
		check_connect_frame(buf_span(&bytes));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unvouched_caller_reaches_only_the_data_plane),
		cmocka_unit_test(a_port_is_a_number_in_range),
		cmocka_unit_test(an_id_that_is_too_long_is_not_cut_to_another),
		cmocka_unit_test(a_pattern_fits_whole_paths),
		cmocka_unit_test(parameters_are_checked_by_name),
		cmocka_unit_test(a_frame_is_refused_by_its_head_alone),
		cmocka_unit_test(frames_are_written_as_connect_has_them),
		cmocka_unit_test(damaged_requests_break_no_rule),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
