/* Who may ask what of the tunnel, what the node is then sent, and the tunnel's parsers. */
#include "cli/tunnel/heads.h"
#include "cli/tunnel/listener.h"
#include "tests/cli/tunnel_laws.h"
#include "tests/support/test.h"

#define KEYED "X-API-Key: " LAWS_KEY "\r\n"
#define MINTED "e2b_0123456789abcdef0123456789abcdef0123456789abcdef0123456789ABCDEF"
#define SHOWN "X-API-Key: " MINTED "\r\n"
#define LOCAL "Host: 127.0.0.1:1\r\n"
#define PREVIEW "Host: 3000-Box1.SB.example.:8443\r\n"
#define BOX "E2b-Sandbox-Id: box2\r\n"
#define BEARER "Authorization: Bearer a\r\n"
#define ROUNDS 5000

static struct rules rules;
static struct verdict verdict;
static char sent[4096];

static int reset_rules(void **state)
{
	(void)state;
	rules = laws_rules;
	return 0;
}

/* The status of the refusal; or 0, with what the node gets in sent. */
static int ask(const char *start, const char *headers)
{
	cleanup_buf struct buf in = BUF_INIT(sizeof(sent)), out = in;
	__attribute__((cleanup(message_done))) struct message request;
	struct refusal refusal;
	struct error err;

	buf_put(&in, sent, snprintf(sent, sizeof(sent), "%s HTTP/1.1\r\n%s\r\n", start, headers));
	message_init(&request, HTTP_REQUEST);
	if (message_parse(&request, &in, &err) < 0)
		return 400;
	assert_true(request.has_head);
	if (judge(&request, &rules, &verdict, &refusal) < 0)
		return refusal.status;
	assert_int_equal(heads_put_request(&out, &request, &verdict, &rules, "192.0.2.1"), 0);
	snprintf(sent, sizeof(sent), "%.*s", (int)out.len, out.data);
	return 0;
}

static void expect(int status, const char *start, const char *headers)
{
	int got = ask(start, headers);

	if (got != status)
		fail_msg("%s with %s: %d, not %d", start, headers, got, status);
}

static void a_volumes_token_is_carried_only_to_its_contents(void **state)
{
	(void)state;
	expect(0, "PUT /volumecontent/a/file?path=../b", LOCAL BEARER);
	assert_contains(sent, "Kiln-Caller: anonymous\r\n");
	assert_contains(sent, BEARER);
	expect(401, "PUT /volumecontent/a/file", LOCAL);
	expect(401, "GET /volumecontent/%2e%2e/volumes", LOCAL BEARER);
	expect(401, "GET /volumes/a", LOCAL BEARER);
}

static void an_uploads_token_is_carried_only_to_an_upload(void **state)
{
	(void)state;
	expect(0, "PUT /template-uploads/a?token=b", LOCAL);
	assert_contains(sent, "Kiln-Caller: anonymous\r\n");
	expect(401, "PUT /template-uploads/a", LOCAL);
	expect(401, "GET /template-uploads/a?token=b", LOCAL);
	expect(401, "PUT /template-uploads/%2e%2e/volumes?token=b", LOCAL);
	expect(401, "PUT /v1/uploads/a?token=b", LOCAL);
	expect(401, "GET /templates/a/files/b?token=b", LOCAL);
}

static void a_minted_key_goes_on_as_the_caller_and_borrows_nothing(void **state)
{
	static const char *const starts[] = { "POST /v2/sandboxes", "GET /v1/keys?after=a",
					      "POST /v1/plans", "POST /v1/policy/explain" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		expect(0, starts[i], LOCAL SHOWN "Kiln-Task: t\r\nKiln-Caller: x\r\n");
		assert_contains(sent, "Kiln-Caller: " MINTED "\r\n");
		assert_contains(sent, "Kiln-Task: t\r\n");
		assert_true(!strstr(sent, "X-API-Key") && !strstr(sent, "Kiln-Caller: x"));
		assert_int_equal(verdict.caller, CALLER_ANONYMOUS);
	}
	expect(0, "GET /", PREVIEW SHOWN);
	assert_true(strstr(sent, "Kiln-Caller: " MINTED) && !strstr(sent, "X-API-Key"));
	expect(403, "GET /v1/node", LOCAL SHOWN);
	expect(403, "GET /v1/keys/../node", LOCAL SHOWN);
	expect(401, "POST /v1/run", LOCAL "X-API-Key: " MINTED "0\r\n");
	expect(401, "POST /v1/run", LOCAL "Kiln-Caller: " MINTED "\r\n");
	expect(0, "POST /v1/keys", LOCAL KEYED);
	expect(403, "GET /v1/keys?tenant=other", LOCAL KEYED);
}

static void the_tunnels_task_goes_with_a_request_that_names_none(void **state)
{
	(void)state;
	expect(0, "POST /v2/sandboxes", LOCAL KEYED);
	assert_null(strstr(sent, "Kiln-Task"));
	rules.task = "ours";
	expect(0, "POST /v2/sandboxes", LOCAL KEYED);
	assert_contains(sent, "Kiln-Task: ours\r\n");
	expect(0, "POST /v2/sandboxes", LOCAL KEYED "Kiln-Task: own\r\n");
	assert_true(strstr(sent, "Kiln-Task: own\r\n") && !strstr(sent, "ours"));
}

static void the_control_plane_needs_the_key(void **state)
{
	static const char *const starts[] = {
		"POST /v1/run",	       "GET /v1/sandboxes?limit=1",
		"POST /v2/sandboxes",  "DELETE /sandboxes/a",
		"POST /v3/templates",  "GET /v1/sandboxes/a/files?path=../b",
		"GET /v1/checkpoints", "PATCH /v1/volumes/a/tree",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		expect(401, starts[i], LOCAL);
		expect(401, starts[i], LOCAL "X-API-Key: " LAWS_KEY "0\r\n");
		expect(401, starts[i], LOCAL "X-API-Key: e2b_\r\nX-Access-Token: a\r\n");
		expect(0, starts[i], LOCAL KEYED);
		assert_null(strcasestr(sent, "Kiln-Caller"));
		assert_null(strcasestr(sent, "X-API-Key"));
	}
	for (size_t i = 0; i < API_KEY_LEN; i++) {
		char wrong[] = LAWS_KEY;

		wrong[i] = wrong[i] == '0' ? '1' : '0';
		assert_false(api_key_matches(&rules.key, wrong));
	}
}

static void the_key_never_opens_the_operators_routes(void **state)
{
	static const char *const forbidden[] = {
		"GET /v1/node",
		"POST /v1/node/reboot",
		"DELETE /v1/tenants/a",
		"POST /v1/builds",
		"DELETE /v1/templates/a?shared=true",
		"GET /v1/storage",
		"POST /v1/import",
		"GET //v1/node",
		"GET /V1/node",
		"GET /v1/%6eode",
		"GET /v1/runner",
		"GET /v1/node?/v1/run",
		"GET /v1/run/../node",
		"GET /v1/sandboxes/%2E%2e/node",
		"GET /v1/sandboxes/..;/node",
		"GET /sandboxes/..\\v1/node",
		"GET /",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(forbidden); i++)
		expect(403, forbidden[i], LOCAL KEYED);
	expect(400, "GET http://localhost/v1/node", LOCAL KEYED);
	expect(400, "GET /v1/run#/../node", LOCAL KEYED);
	expect(400, "CONNECT localhost:1", LOCAL KEYED);
	expect(400, "GET /v1/node", LOCAL KEYED "E2b-Sandbox-Id:\r\n");
	/* What made it a request for a sandbox cannot be taken off on the way. */
	expect(0, "GET /v1/node", LOCAL KEYED BOX "Connection: E2b-Sandbox-Id\r\n");
	assert_contains(sent, BOX);
}

static void the_data_plane_is_marked_whatever_the_client_says(void **state)
{
	(void)state;
	expect(0, "GET /files?path=a",
	       LOCAL BOX "kiln-caller: preview\r\nKILN-X: 1\r\nConnection: Kiln-Caller, Hop\r\n"
			 "Hop: 1\r\nX-Forwarded-For: a\r\nForwarded: a\r\nX-API-Key: a\r\n"
			 "X-Access-Token: t \r\n");
	assert_string_equal(sent, "GET /files?path=a HTTP/1.1\r\n" LOCAL
				  "X-Forwarded-Host: 127.0.0.1:1\r\nX-Forwarded-Proto: http\r\n"
				  "X-Forwarded-For: 192.0.2.1\r\nKiln-Caller: anonymous\r\n" BOX
				  "E2b-Sandbox-Port: 49983\r\nX-Access-Token: t\r\n\r\n");
	expect(0, "POST /files?signature=a", LOCAL);
	assert_contains(sent, "Kiln-Caller: anonymous");
	expect(401, "GET /files/../v1/run", LOCAL);
	expect(400, "GET /", LOCAL BOX BOX);
	expect(400, "GET /", LOCAL BOX "E2b-Sandbox-Port: 65616\r\n");
	expect(400, "GET /", LOCAL BOX "E2b-Sandbox-Port:\r\n");
}

static void a_preview_host_reaches_its_own_port_alone(void **state)
{
	const char *own = "E2b-Sandbox-Id: box1\r\nE2b-Sandbox-Port: 3000\r\n";

	(void)state;
	expect(0, "POST /v1/run", PREVIEW BOX "E2b-Sandbox-Port: 49983\r\nX-API-Key: its-own\r\n");
	assert_contains(sent, "Kiln-Caller: preview\r\n");
	assert_contains(sent, own);
	assert_contains(sent, "X-API-Key: its-own\r\n");
	assert_null(strstr(sent, "box2"));
	expect(0, "GET /health", PREVIEW KEYED "X-API-Key: a, " LAWS_KEY "\r\n");
	assert_contains(sent, own);
	assert_null(strstr(sent, LAWS_KEY));
	expect(400, "POST /v1/run", "Host: 0-box1.sb.example\r\n" KEYED);
	expect(400, "POST /v1/run", "Host: 80-a.b.sb.example\r\n" KEYED);
	expect(400, "POST /v1/run", PREVIEW LOCAL KEYED);

	rules.previews = false;
	expect(0, "GET /", PREVIEW);
	assert_contains(sent, "Kiln-Caller: anonymous\r\n");
	assert_contains(sent, own);
}

static void a_rebound_name_is_refused(void **state)
{
	(void)state;
	expect(403, "GET /health", "Host: page.invalid\r\n");
	expect(403, "GET /", "Host: 80-a.sb.example.invalid\r\n");
	expect(403, "GET /", "Host: 80-a.xsb.example\r\n" BOX);
	expect(400, "GET /health", "");
	expect(0, "GET /health", "Host: LOCALHOST:1\r\n");
	expect(0, "GET /health", "Host: [::1]:1\r\n");
	expect(0, "GET /health", "Host: api.sb.example\r\n");
	rules.secure = true;
	expect(0, "GET /health", "Host: page.invalid\r\n");
}

static void framing_that_could_be_read_two_ways_is_refused(void **state)
{
	static const char *const bad[] = {
		"Content-Length: 1\r\nContent-Length: 2\r\n",
		"Content-Length: 1, 1\r\n",
		"Content-Length: +1\r\n",
		"Content-Length : 1\r\n",
		"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
		"Transfer-Encoding: gzip, chunked\r\n",
		"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
		"Transfer-Encoding: xchunked\r\n",
		"Transfer-Encoding:\r\n",
		"A: b\nContent-Length: 1\r\n",
		"A: b\rContent-Length: 1\r\n",
	};
	char headers[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		snprintf(headers, sizeof(headers), LOCAL BOX "%s", bad[i]);
		expect(400, "POST /files", headers);
	}
	expect(0, "POST /files", LOCAL BOX "Content-Length: 01\r\nConnection: Content-Length\r\n");
	assert_contains(sent, "\r\nContent-Length: 1\r\n");
	expect(0, "POST /files",
	       LOCAL BOX "Transfer-Encoding: Chunked\r\nConnection: upgrade\r\nUpgrade: h2c\r\n");
	assert_contains(sent, "\r\nTransfer-Encoding: chunked\r\n\r\n");
	assert_null(strstr(sent, "Upgrade"));
}

static void only_reading_from_the_node_itself_is_harmless(void **state)
{
	(void)state;
	assert_true(ask("GET /files", LOCAL BOX) == 0 && verdict.harmless);
	assert_true(ask("POST /files", LOCAL BOX) == 0 && !verdict.harmless);
	assert_true(ask("GET /", PREVIEW) == 0 && !verdict.harmless);
	assert_true(ask("GET /v1/sandboxes/a/ports/80/", LOCAL KEYED) == 0 && !verdict.harmless);
}

static void a_key_file_is_read_as_people_save_it(void **state)
{
	static const char *const good[] = {
		LAWS_KEY,
		"\xef\xbb\xbf" LAWS_KEY "\r\n",
		"# the team's\r\n\r\n \t" LAWS_KEY "  # since May\r\n\r\n",
		"#\r" LAWS_KEY "\r",
		"E2B_0123456789ABCDEF0123456789ABCDEF01234567\n",
	};
	static const char *const bad[][2] = {
		{ "# none\n", "holds no API key" },
		{ "\r\n\r\nE2B_API_KEY=" LAWS_KEY, "line 3 is not" },
		{ LAWS_KEY "0", "line 1 is not" },
		{ LAWS_KEY " x", "line 1 is not" },
		{ LAWS_KEY "\n\n" LAWS_KEY, "lines 1 and 3" },
	};
	struct api_key key;
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		key = (struct api_key){};
		assert_int_equal(api_key_parse(span_text(good[i]), &key, &err), 0);
		assert_string_equal(key.text, LAWS_KEY);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(api_key_parse(span_text(bad[i][0]), &key, &err), -EINVAL);
		assert_contains(err.text, bad[i][1]);
		assert_null(strstr(err.text, "0123"));
	}
	assert_int_equal(api_key_parse(span_of("\xff\xfe"
					       "e\0",
					       4),
				       &key, &err),
			 -EINVAL);
	assert_contains(err.text, "UTF-16");
}

static void only_loopback_is_local(void **state)
{
	static const char *const local[] = { "80", "LocalHost:0", "127.0.0.2:1", "[::1]:65535" };
	static const char *const open[] = { "0.0.0.0:1", "[::]:1", "192.0.2.1:1" };
	static const char *const bad[] = { "",		":80",	"::1:80", "[127.0.0.1]:1",
					   "127.0.0.1", "65536" };
	struct listener l;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(local); i++)
		assert_true(listener_parse(&l, local[i]) == 0 && listener_is_local(&l));
	for (size_t i = 0; i < ARRAY_LEN(open); i++)
		assert_true(listener_parse(&l, open[i]) == 0 && !listener_is_local(&l));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(listener_parse(&l, bad[i]), -EINVAL);
}

#define PICK(choices) (choices)[random_below(ARRAY_LEN(choices))]

/* One in four has a byte changed, and one in eight is cut short. */
static struct span damaged(char *text)
{
	size_t len = strlen(text);

	if (random_below(4) == 0)
		random_fill(text + random_below(len), 1);
	return span_of(text, random_below(8) ? len : random_below(len));
}

static void the_laws_hold_for_random_input(void **state)
{
	static const char *const starts[] = {
		"GET /v1/node HTTP/1.1", "POST /v1/run HTTP/1.1", "PUT /files?a HTTP/1.0",
		"GET /health HTTP/1.1",	 "HTTP/1.1 200 OK",	  "HTTP/1.1 304",
	};
	static const char *const hosts[] = { LOCAL, PREVIEW, "Host: 1-b.sb.example\r\n" };
	static const char *const headers[] = {
		"",
		(KEYED),
		BOX,
		"E2b-Sandbox-Port: 80\r\n",
		"Kiln-Caller: preview\r\n",
		"X-Access-Token: a\r\n",
		"A:\r\n",
		" b\r\n",
		"Upgrade: a\r\n",
		"Connection: upgrade, kiln-caller, e2b-sandbox-id\r\n",
	};
	static const char *const bodies[] = {
		"\r\n",
		"Content-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n",
		"Transfer-Encoding: chunked\r\n\r\n1;a\r\nb\r\n2\r\ncd\r\n0\r\n" KEYED "\r\n",
	};
	static const char *const settings[] = { "# a\r\n" LAWS_KEY "\n", "[::1]:80", "0:8080" };
	int requests = 0, replies = 0, taken = 0;
	char text[1024];

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		char *end = stpcpy(stpcpy(stpcpy(text, PICK(starts)), "\r\n"), PICK(hosts));

		for (uint32_t left = random_below(5); left > 0; left--)
			end = stpcpy(end, PICK(headers));
		stpcpy(end, PICK(bodies));

		struct span bytes = damaged(text);

		requests += laws_of_request(bytes, 1 + random_below(40));
		replies += laws_of_reply(bytes, 1 + random_below(40));
		stpcpy(text, PICK(settings));
		taken += laws_of_settings(damaged(text));
	}
	assert_true(requests > ROUNDS / 10 && replies > ROUNDS / 10 && taken > ROUNDS / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_minted_key_goes_on_as_the_caller_and_borrows_nothing,
				       reset_rules),
		cmocka_unit_test_setup(the_tunnels_task_goes_with_a_request_that_names_none,
				       reset_rules),
		cmocka_unit_test_setup(the_control_plane_needs_the_key, reset_rules),
		cmocka_unit_test_setup(a_volumes_token_is_carried_only_to_its_contents,
				       reset_rules),
		cmocka_unit_test_setup(an_uploads_token_is_carried_only_to_an_upload, reset_rules),
		cmocka_unit_test_setup(the_key_never_opens_the_operators_routes, reset_rules),
		cmocka_unit_test_setup(the_data_plane_is_marked_whatever_the_client_says,
				       reset_rules),
		cmocka_unit_test_setup(a_preview_host_reaches_its_own_port_alone, reset_rules),
		cmocka_unit_test_setup(a_rebound_name_is_refused, reset_rules),
		cmocka_unit_test_setup(framing_that_could_be_read_two_ways_is_refused, reset_rules),
		cmocka_unit_test_setup(only_reading_from_the_node_itself_is_harmless, reset_rules),
		cmocka_unit_test_setup(a_key_file_is_read_as_people_save_it, reset_rules),
		cmocka_unit_test_setup(only_loopback_is_local, reset_rules),
		cmocka_unit_test_setup(the_laws_hold_for_random_input, reset_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
