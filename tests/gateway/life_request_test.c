/* Reading creates, times and the queries of lists. */
#include <stdio.h>

#include "lib/text/time_text.h"
#include "supervisor/gateway/json/json_load.h"
#include "tests/gateway/life_checks.h"
#include "tests/gateway/script.h"

#define ROUNDS 3000
#define assert_strings(span, text) assert_true(span_equal(span, span_of(text, sizeof(text))))

static struct create_request request;
static struct sandbox_filter filter;
static struct sandbox_use use;
static struct problem problem;

static const char every_field[] =
	"{'templateID':'t','timeout':7,'metadata':{'b':'2','a':''},'envVars':{'K':'v'},'cpuCount':2,"
	"'memoryMB':3,'secure':true,'allow_internet_access':true,'autoPause':false,"
	"'autoPauseMemory':true,'autoResume':{'enabled':false},'pausedRetentionSeconds':null,"
	"'mcp':null,'iam':{'tokens':{}},'volumeMounts':[],'network':{'allowPublicTraffic':false,"
	"'maskRequestHost':'h:${PORT}','denyOut':['0.0.0.0/0'],'allowOut':[],'rules':{},"
	"'exposeLocalhostPorts':true}}";

static int read_text(enum create_api api, struct span text, const char *key)
{
	cleanup_json json_t *body = json_load_object(text, "it", &problem);

	assert_non_null(body);
	create_request_done(&request);
	return create_request_read(&request, api, body, key, &problem);
}

static int read_create(enum create_api api, const char *text)
{
	return read_text(api, span_text(quoted(text)), NULL);
}

static int read_query(enum list_api api, const char *query)
{
	static struct buf metadata = { .max = SANDBOX_METADATA_MAX };

	metadata.len = 0;
	return list_query_read(api, span_text(query), &filter, &metadata, &problem);
}

static void assert_refused(int r, enum problem_code code, const char *cause)
{
	assert_true(r < 0);
	assert_contains(problem.message, cause);
	assert_int_equal(problem.code, code);
}

static void what_can_be_honoured_is_read(void **state)
{
	const struct sandbox_order *order = &request.order;

	(void)state;
	assert_int_equal(read_create(CREATE_E2B, every_field), 0);
	assert_string_equal(order->template, "t");
	assert_string_equal(order->host_mask, "h:${PORT}");
	assert_true(order->life_ms == 7000 && order->private_ports);
	assert_true(order->cpus == 2 && order->memory_bytes == 3 * MIB);
	assert_strings(order->metadata, "a\0\0b\0002");
	assert_strings(buf_span(&request.env), "K=v");

	assert_int_equal(read_create(CREATE_V1, "{'timeout_ms':7,'private':true,'env':{'A':''}}"),
			 0);
	assert_true(order->life_ms == 7 && order->private_ports && !order->template[0]);
	assert_strings(buf_span(&request.env), "A=");
	for (enum create_api api = CREATE_V1; api <= CREATE_E2B; api++) {
		assert_int_equal(read_create(api, "{}"), 0);
		assert_int_equal(order->life_ms, api == CREATE_E2B_OLD ? 15000 : 300000);
		assert_false(order->private_ports);
	}
}

static void what_cannot_is_refused_by_name(void **state)
{
	static const struct {
		const char *body, *cause;
		enum problem_code code;
	} cases[] = {
		{ "{'mcp':{}}", "mcp", PROBLEM_NOT_SUPPORTED },
		{ "{'iam':{'tokens':{'a':{}}}}", "iam.tokens", PROBLEM_NOT_SUPPORTED },
		{ "{'volumeMounts':[{}]}", "volumeMounts[0].name", PROBLEM_INVALID_REQUEST },
		{ "{'network':{'httpsPorts':[1]}}", "httpsPorts", PROBLEM_NOT_SUPPORTED },
		{ "{'network':{'exposeLocalhostPorts':false}}", "expose", PROBLEM_NOT_SUPPORTED },
		{ "{'template':'a'}", "\"template\"", PROBLEM_UNKNOWN_FIELD },
		{ "{'network':{'new':1}}", "\"new\" in network", PROBLEM_UNKNOWN_FIELD },
		{ "{'iam':{'new':1}}", "\"new\" in iam", PROBLEM_UNKNOWN_FIELD },
		{ "{'network':[]}", "network must be an object", PROBLEM_INVALID_REQUEST },
		{ "{'network':{'denyOut':[1]}}", "denyOut", PROBLEM_INVALID_REQUEST },
		{ "{'network':{'maskRequestHost':'a\\r\\nb'}}", "mask", PROBLEM_INVALID_REQUEST },
		{ "{'network':{'maskRequestHost':'${ID}'}}", "mask", PROBLEM_INVALID_REQUEST },
		{ "{'autoPause':0}", "autoPause must be", PROBLEM_INVALID_REQUEST },
		{ "{'secure':'no'}", "secure must be", PROBLEM_INVALID_REQUEST },
		{ "{'timeout':0}", "from 1 to 604800", PROBLEM_INVALID_REQUEST },
		{ "{'timeout':604801}", "from 1 to 604800", PROBLEM_INVALID_REQUEST },
		{ "{'metadata':{'a':1}}", "metadata[\"a\"]", PROBLEM_INVALID_REQUEST },
		{ "{'envVars':{'a=':''}}", "envVars", PROBLEM_INVALID_REQUEST },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_refused(read_create(CREATE_E2B, cases[i].body), cases[i].code,
			       cases[i].cause);
	assert_refused(read_create(CREATE_V1, "{'timeout':1}"), PROBLEM_UNKNOWN_FIELD, "timeout");
}

static int read_sized(const char *field, size_t bytes)
{
	cleanup_buf struct buf text = TEST_BUF;

	put_text(&text, "{\"");
	put_text(&text, field);
	put_text(&text, "\":{\"k\":\"");
	put_repeated(&text, "v", bytes - 3);
	put_text(&text, "\"}}");
	return read_text(CREATE_V1, buf_span(&text), NULL);
}

static void sizes_are_taken_up_to_their_limits(void **state)
{
	(void)state;
	assert_int_equal(read_sized("metadata", SANDBOX_METADATA_MAX), 0);
	assert_refused(read_sized("metadata", SANDBOX_METADATA_MAX + 1), PROBLEM_INVALID_REQUEST,
		       "metadata is over 16384 bytes");
	assert_int_equal(read_sized("env", CREATE_ENV_MAX), 0);
	assert_refused(read_sized("env", CREATE_ENV_MAX + 1), PROBLEM_INVALID_REQUEST,
		       "env is over 131072 bytes");
}

static void digest_is_of_the_meaning_and_not_the_spelling(void **state)
{
	(void)state;
	assert_int_equal(read_text(CREATE_E2B, span_text("{\"timeout\":1,\"secure\":true}"), "k"),
			 0);

	struct idempotency first = request.order.idempotency;

	assert_string_equal(first.key, "k");
	read_text(CREATE_E2B, span_text("{\"secure\": true, \"timeout\": 1.0}"), "k");
	assert_string_equal(request.order.idempotency.digest, first.digest);
	read_text(CREATE_E2B, span_text("{\"timeout\":2,\"secure\":true}"), "k");
	assert_string_not_equal(request.order.idempotency.digest, first.digest);
	assert_refused(read_text(CREATE_E2B, span_text("{}"), ""), PROBLEM_INVALID_REQUEST,
		       "Idempotency-Key");
}

static int64_t life_of(enum life_api api, const char *text)
{
	cleanup_json json_t *body = json_load_object(span_text(quoted(text)), "it", &problem);

	return life_request_read(api, body, &use, &problem) < 0 ? -1 : (int64_t)use.life_ms;
}

static void each_route_has_its_own_unit_and_default(void **state)
{
	(void)state;
	assert_int_equal(life_of(LIFE_V1_TIMEOUT, "{'timeout_ms':5}"), 5);
	assert_int_equal(life_of(LIFE_V1_TIMEOUT, "{'timeout_ms':0}"), -1);
	assert_int_equal(life_of(LIFE_E2B_TIMEOUT, "{'timeout':0}"), 0);
	assert_int_equal(life_of(LIFE_E2B_TIMEOUT, "{'timeout':5}"), 5000);
	assert_int_equal(life_of(LIFE_E2B_TIMEOUT, "{}"), -1);
	assert_contains(problem.message, "timeout is required");
	assert_int_equal(life_of(LIFE_E2B_CONNECT, "{'memory':true}"), 300000);
	assert_false(use.from_disk);
	assert_true(life_of(LIFE_E2B_CONNECT, "{'memory':false}") == 300000 && use.from_disk);
	assert_true(life_of(LIFE_V1_RESUME, "{}") == 300000 && !use.from_disk);
	assert_true(life_of(LIFE_V1_RESUME, "{'from_disk':true,'timeout_ms':5}") == 5 &&
		    use.from_disk);
	assert_int_equal(life_of(LIFE_E2B_RESUME, "{'autoPause':false}"), 15000);
	assert_int_equal(life_of(LIFE_E2B_RESUME, "{'autoPause':true}"), -1);
	assert_int_equal(life_of(LIFE_E2B_CONNECT, "{'cpuCount':4}"), -1);
	assert_int_equal(problem.code, PROBLEM_NOT_SUPPORTED);
	assert_int_equal(life_of(LIFE_E2B_REFRESH, "{'duration':60}"), 60000);
}

static void filters_are_decoded_as_each_api_encodes_them(void **state)
{
	(void)state;
	assert_int_equal(read_query(LIST_V1, "metadata=b%3D1%3D2&metadata=a+=%25&after=5-n1"), 0);
	assert_strings(filter.metadata, "a \0%\0b\0001=2");
	assert_true(filter.limit == LIST_LIMIT_DEFAULT && filter.after.started_ms == 5);
	assert_int_equal(read_query(LIST_E2B, "metadata=a%252526%3D%25252B%26b%3D&order=asc&limit=2"
					      "&state=paused%2Crunning"
					      "&startedAfter=1970-01-01T01%3A00%3A02%2B01%3A00"),
			 0);
	assert_strings(filter.metadata, "a&\0+\0b\0");
	assert_true(filter.oldest_first && filter.limit == 2 && filter.started_from_ms == 2000);
	assert_int_equal(read_query(LIST_E2B, "state=running&state=paused"), 0);
	assert_false(filter.without_running || filter.without_paused);
	assert_int_equal(read_query(LIST_E2B, "state=paused"), 0);
	assert_true(filter.without_running && !filter.without_paused);
	assert_int_equal(read_query(LIST_V1, "state=running"), 0);
	assert_true(!filter.without_running && filter.without_paused);
	assert_true(read_query(LIST_V1, "metadata=a=1&metadata=a=2") == 0 && filter.limit == 0);
	assert_true(read_query(LIST_E2B_OLD, "") == 0 && filter.limit == SLOTS_MAX);
	assert_true(filter.without_paused);

	assert_refused(read_query(LIST_V1, "order=asc"), PROBLEM_UNKNOWN_FIELD, "order");
	assert_refused(read_query(LIST_V1, "metadata=a"), PROBLEM_INVALID_REQUEST, "NAME=VALUE");
	assert_refused(read_query(LIST_V1, "limit=1001"), PROBLEM_INVALID_REQUEST, "1 to 1000");
	assert_refused(read_query(LIST_V1, "after=5"), PROBLEM_INVALID_REQUEST, "after");
	assert_refused(read_query(LIST_E2B, "metadata=a%3D%2500"), PROBLEM_INVALID_REQUEST, "NUL");
	assert_refused(read_query(LIST_E2B, "state=dead"), PROBLEM_INVALID_REQUEST, "state");
	assert_refused(read_query(LIST_E2B, "order=up"), PROBLEM_INVALID_REQUEST, "order");
	assert_refused(read_query(LIST_E2B, "startedAfter=1"), PROBLEM_INVALID_REQUEST, "started");
}

static int64_t time_of(const char *text)
{
	uint64_t unix_ms;

	return time_read(text, &unix_ms) < 0 ? -1 : (int64_t)unix_ms;
}

static void times_are_read_whole_or_not_at_all(void **state)
{
	static const char whole[] = "2024-02-29T23:59:59.25-02:30";
	char part[sizeof(whole)];

	(void)state;
	assert_int_equal(time_of(whole), 1709260199250);
	assert_int_equal(time_of("1970-01-01t00:00:01.001000z"), 1001);
	assert_int_equal(time_of("1970-01-01T00:00:01.001001Z"), 1002);
	assert_int_equal(time_of("0001-01-01T00:00:00Z"), 0);
	assert_int_equal(time_of("2023-02-29T00:00:00Z"), -1);
	assert_int_equal(time_of("2024-01-01T24:00:00Z"), -1);
	assert_int_equal(time_of("2024-01-01T00:00:00Zx"), -1);
	for (int len = 0; whole[len]; len++) {
		snprintf(part, sizeof(part), "%.*s", len, whole);
		assert_int_equal(time_of(part), -1);
	}
}

static void damaged_requests_are_refused_or_sound(void **state)
{
	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		cleanup_buf struct buf create = TEST_BUF, query = TEST_BUF, time = TEST_BUF;

		put_text(&create, quoted(every_field));
		put_text(&query,
			 "metadata=b%3D1%26a%3D%252541&limit=5&nextToken=17-n1x&state=paused");
		put_text(&time, "2024-02-29T23:59:59.25-02:30");
		damage(&create);
		damage(&query);
		damage(&time);
		check_create(CREATE_E2B, buf_span(&create));
		check_list_query(LIST_E2B, buf_span(&query));
		check_time(buf_span(&time));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_can_be_honoured_is_read),
		cmocka_unit_test(what_cannot_is_refused_by_name),
		cmocka_unit_test(sizes_are_taken_up_to_their_limits),
		cmocka_unit_test(digest_is_of_the_meaning_and_not_the_spelling),
		cmocka_unit_test(each_route_has_its_own_unit_and_default),
		cmocka_unit_test(filters_are_decoded_as_each_api_encodes_them),
		cmocka_unit_test(times_are_read_whole_or_not_at_all),
		cmocka_unit_test(damaged_requests_are_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
