/* Reading requests about secrets, and a list that takes several of the broker's pages. */
#include "tests/gateway/rig.h"
#include "tests/gateway/secret_check.h"

static struct problem problem;

static int put(const char *name, const char *query, struct span body)
{
	return check_secret_source(&(struct secret_source){ DIALECT_V1, SECRET_PUT, span_text(name),
							    span_text(query), body, 1000 },
				   &problem);
}

static void mistakes_are_named_and_the_value_is_not(void **state)
{
	static const char *const cases[][2] = {
		{ "{'hosts':['a.test']}", "value is required" },
		{ "{'value':''}", "value: it is empty" },
		{ "{'value':7}", "value must be a string" },
		{ "{'value':'hunter\\n'}", "byte 7 is a line break" },
		{ "{'value':'hunter\\r\\nX: y'}", "byte 7 is a line break" },
		{ "{'value':'hunter\\u0000'}", "byte 7 is a control character" },
		{ "{'value':hunter}", "not valid JSON" },
		{ "{'value':'hunter\\q'}", "not valid JSON" },
		{ "{'value' 'hunter'}", "not valid JSON" },
		{ "{'value':'hunter','hosts':[]}", "one rule or more" },
		{ "{'value':'hunter','hosts':'a.test'}", "one rule or more" },
		{ "{'value':'v','hosts':['https://me:hunter@a.test']}", "@a.test" },
		{ "{'value':'hunter','hosts':[1]}", "hosts[0] must be a string" },
		{ "{'value':'hunter','hosts':['a.test','*']}", "any host" },
		{ "{'value':'hunter','hosts':['GET *:443/v1']}", "any host" },
		{ "{'value':'hunter','hosts':['preset:internet']}", "any host" },
		{ "{'value':'hunter','hosts':['0.0.0.0/0']}", "any host" },
		{ "{'value':'v','header':'X-Key: hunter'}", "no colon or value" },
		{ "{'value':'hunter','header':'host'}", "Host frames or routes" },
		{ "{'value':'hunter','aws_role':'admin'}", "aws_role: " },
		{ "{'value':'hunter','ttl_ms':1,'expires_at':'2030-01-01T00:00:00Z'}", "either" },
		{ "{'value':'hunter','expires_at':'1970-01-01T00:00:00Z'}", "has passed" },
		{ "{'value':'hunter','expires_at':'tomorrow'}", "must be a time" },
		{ "{'value':'hunter','metadata':{'a':1}}", "must be a string" },
		{ "{'value':'hunter','name':'a'}", "unknown field" },
	};

	(void)state;
	assert_int_equal(put("a", "", span_text(quoted("{'value':'hunter\\t\\u00e9 '}"))), 0);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(put("a", "", span_text(quoted(cases[i][0]))), -EINVAL);
		assert_contains(problem.message, cases[i][1]);
		assert_null(strstr(problem.message, "hunter"));
	}
}

static void names_that_could_mislead_are_refused(void **state)
{
	static const char *const names[] = { "..", "a%2fb", "a@b", "a%00", "SEC_a", "a+b", "v2.a" };
	const struct span body = span_text("{\"value\":\"v\"}");

	(void)state;
	assert_int_equal(put("A_b-9", "tenant=a+b", body), 0);
	assert_int_equal(put("a", "tenant=", body), -EINVAL);
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		assert_int_equal(put(names[i], "", body), -EINVAL);
}

static void each_limit_is_taken_and_one_more_is_not(void **state)
{
	static const struct {
		const char *start, *piece, *end;
		size_t most;
	} limits[] = {
		{ "{'value':'", "v", "'}", SECRET_VALUE_MAX },
		{ "{'value':'v','hosts':['a.test'", ",'a.test'", "]}", SECRET_HOSTS_MAX - 1 },
		{ "{'value':'v','metadata':{'", "k", "':'v'}}", 128 },
		{ "{'value':'v','metadata':{'k':'", "v", "'}}", 1024 },
	};

	(void)state;
	for (size_t i = 0; i < 2 * ARRAY_LEN(limits); i++) {
		cleanup_buf struct buf body = BUF_INIT(MIB);

		put_text(&body, quoted(limits[i / 2].start));
		put_repeated(&body, quoted(limits[i / 2].piece), limits[i / 2].most + i % 2);
		put_text(&body, quoted(limits[i / 2].end));
		assert_int_equal(put("a", "", buf_span(&body)), i % 2 ? -EINVAL : 0);
	}
}

static void damaged_requests_are_refused_or_safe(void **state)
{
	int taken = 0, rounds = 3000;

	(void)state;
	for (int round = 0; round < rounds; round++) {
		cleanup_buf struct buf body = BUF_INIT(MIB);

		put_text(&body,
			 quoted("{'value':'a long value\\t','hosts':['GET *.a.test:443/v1'],"
				"'header':'X-Key','ttl_ms':5000,'metadata':{'key':'value'}}"));
		damage(&body);
		taken += put("a", "", buf_span(&body)) == 0;
	}
	assert_in_range(taken, 1, rounds - 1);
}

static void answer_page(const char *after, uint32_t limit, const char *name)
{
	const struct broker_msg *m = broker_expect(BROKER_ASK_SECRET);
	cleanup_buf struct buf page = BUF_INIT(SECRET_PAGE_BYTES);
	struct secret s = { .id = "sec_1", .token = "ab" };

	assert_string_equal(m->secret.name, after);
	assert_int_equal(m->secret.limit, limit);
	strcpy(s.name, name);
	wire_encode(secret_fields, &s, &page);
	broker_send(
		&(struct broker_msg){ BROKER_SECRETS, m->id, .page = { buf_span(&page), true } });
}

static void list_joins_the_brokers_pages(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "GET /v1/secrets?limit=2&after=a HTTP/1.1\r\n\r\n");
	answer_page("a", 2, "B");
	answer_page("B", 1, "c");
	assert_int_equal(json_array_size(json_object_get(client_expect(&c, 200, "{'next':'c'}"),
							 "secrets")),
			 2);
	assert_null(memmem(c.body.data, c.body.len, "\"ab", 3));
}

static void body_may_come_in_chunks_but_not_without_end(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_buf struct buf spaces = BUF_INIT(MIB);

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "POST /secrets/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
			"4\r\n{\"va\r\n");
	client_send(&c, "9\r\nlue\":\"v\"}\r\n0\r\n\r\n"
			"PUT /v1/secrets/a HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n");

	const struct broker_msg *m = broker_expect(BROKER_ASK_SECRET);

	assert_true(span_equal(m->secret.value, span_text("v")));
	broker_send(
		&(struct broker_msg){ BROKER_REFUSAL, m->id, .refusal.reason = REFUSED_NO_SECRET });
	client_expect(&c, 404, "{'code':404,'error_code':'secret_not_found'}");
	put_repeated(&spaces, " ", 200 * KIB);
	client_send_bytes(&c, buf_span(&spaces));
	client_expect(&c, 413, "{'code':'too_large'}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mistakes_are_named_and_the_value_is_not),
		cmocka_unit_test(names_that_could_mislead_are_refused),
		cmocka_unit_test(each_limit_is_taken_and_one_more_is_not),
		cmocka_unit_test(damaged_requests_are_refused_or_safe),
		rig_test(list_joins_the_brokers_pages),
		rig_test(body_may_come_in_chunks_but_not_without_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
