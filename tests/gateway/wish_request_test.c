/* Reading a request's network and secrets, and showing them again. */
#include <stdio.h>

#include "lib/secret.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/network/network_json.h"
#include "supervisor/gateway/run/run_input.h"
#include "supervisor/gateway/sandbox/life_request.h"
#include "tests/gateway/script.h"
#include "tests/gateway/wish_checks.h"

#define ROUNDS 3000
#define assert_strings(span, text) assert_true(span_equal(span, span_of(text, sizeof(text))))
#define assert_text(span, text) assert_true(span_equal(span, span_text(text)))
#define OWN(more) "{'secrets':[{'name':'a','value':'hush','hosts':['a.test']" more "}]}"
#define HEADERS(all) "{'rules':{'a.test':[{'transform':{'headers':{" all "}}}]}}"
#define PROXY(more) "{'egressProxy':{'address':'p.test:1080'" more "}}"

static const char every_v1[] =
	"{'network':{'allow':['HTTPS://A.test','Preset:Default','preset:pypi'],'limits':"
	"{'connections':1,'opens_per_second':2,'bytes_per_second':3,'bytes_out':4}},'secrets':"
	"['one',{'name':'two','variable':'B'},{'name':'three','value':'hush','hosts':"
	"['GET b.test/v1'],'header':'X-Key','expires_at':'1970-01-01T00:00:05Z'}]}";
static const char every_e2b[] =
	"{'allowOut':['192.0.2.1/32','*.a.test'],'denyOut':['10.0.0.0/8','0.0.0.0/0'],"
	"'dnsServers':['192.0.2.53'],'rules':{'A.test':[{'transform':{'headers':{'X-A':'old',"
	"'X-B':'b'}}},{},{'transform':{'headers':{'x-a':' hush\\t'}}}],'b.test':[]},'egressProxy':"
	"{'address':'[2001:db8::1]:1080','username':'me','password':'hush','tls':{'enabled':true,"
	"'serverName':'P.test','caCert':'-----BEGIN CERTIFICATE-----'}}}";

static struct buf bytes;
static struct egress_view view;
static struct egress_wish *const wish = &view.wish;
static struct problem problem;
static uint32_t parts;

static int read_text(enum wish_form form, struct span text)
{
	buf_wipe(&bytes);

	int r = read_wish(form, text, &bytes, &parts, &problem);

	if (r == 0 && bytes.len > 0)
		assert_int_equal(wire_decode(egress_wish_fields, wish, buf_span(&bytes)), 0);
	return r;
}

static void take(enum wish_form form, const char *text)
{
	if (read_text(form, span_text(quoted(text))) < 0)
		fail_msg("%s: %s", text, problem.message);
}

static void request_that_asks_for_nothing_has_no_wish(void **state)
{
	static const char *const v1[] = { "{}", "{'network':{},'secrets':[]}",
					  "{'network':{'allow':['preset:default'],'limits':{}}}" };
	static const char *const e2b[] = {
		"{}", "{'allow_internet_access':true}",
		"{'network':{'allowPublicTraffic':false,'allowOut':[],'rules':{},'egressProxy':null}}"
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(v1); i++) {
		take(FORM_V1, v1[i]);
		assert_int_equal(bytes.capacity, 0);
		take(FORM_E2B, e2b[i]);
		assert_int_equal(bytes.capacity, 0);
	}
}

static void default_grant_is_given_up_only_in_so_many_words(void **state)
{
	static const struct {
		const char *body;
		enum wish_form form;
		bool with_default;
	} cases[] = {
		{ "{'network':{'allow':[]}}", FORM_V1, false },
		{ "{'network':{'allow':['a.test']}}", FORM_V1, false },
		{ "{'network':{'allow':['a.test',' preset:default ']}}", FORM_V1, true },
		{ "{'secrets':['a']}", FORM_V1, true },
		{ "{'allow_internet_access':false}", FORM_E2B, false },
		{ "{'allow_internet_access':true,'network':{'denyOut':['0.0.0.0/0']}}", FORM_E2B,
		  false },
		{ "{'network':{'allowOut':['a.test'],'denyOut':['0.0.0.0/1']}}", FORM_E2B, true },
		{ "{}", FORM_E2B_CHANGE, true },
		{ "{'allow_internet_access':false}", FORM_E2B_CHANGE, false },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		take(cases[i].form, cases[i].body);
		assert_true(bytes.len > 0);
		assert_int_equal(wish->with_default, cases[i].with_default);
	}
}

static void v1_is_read_whole(void **state)
{
	const struct credential *c = wish->credentials;

	(void)state;
	take(FORM_V1, every_v1);
	assert_strings(wish->allow, "a.test:443\0preset:pypi");
	assert_memory_equal(&wish->limits, (&(struct egress_limits){ 1, 2, 3, 4 }),
			    sizeof(wish->limits));
	assert_int_equal(wish->credential_count, 3);
	assert_true(c[0].stored && !c[0].variable[0] && c[1].stored && !c[2].stored);
	assert_string_equal(c[1].variable, "B");
	assert_strings(c[2].hosts, "GET b.test/v1");
	assert_string_equal(c[2].header, "X-Key");
	assert_text(c[2].value, "hush");
	assert_int_equal(c[2].expires_ms, 5000);

	take(FORM_V1, OWN(",'expires_at':'1969-01-01T00:00:00Z'"));
	assert_string_equal(c[0].header, "Authorization");
	assert_int_equal(c[0].expires_ms, 1);
	take(FORM_V1_CHANGE, "{'allow':[]}");
	assert_int_equal(parts, 0);
	take(FORM_V1_CHANGE, "{'allow':[],'limits':{}}");
	assert_int_equal(parts, WISH_PART_LIMITS);
}

static void e2b_is_read_whole_and_shown_in_its_own_words(void **state)
{
	cleanup_buf struct buf shown = TEST_BUF;
	bool has_internet = true;

	(void)state;
	take(FORM_E2B_CHANGE, every_e2b);
	assert_int_equal(parts, WISH_PART_E2B);
	assert_int_equal(wish->credential_count, 2);
	assert_int_equal(wish->credentials[0].kind, CREDENTIAL_SET);
	assert_text(wish->credentials[0].value, "hush");
	assert_string_equal(wish->proxy.host, "2001:db8::1");
	assert_string_equal(wish->proxy.password, "hush");

	wish->credentials[0].value.len = 0;
	assert_int_equal(wire_encode(egress_view_fields, &view, &shown), 0);

	cleanup_json json_t *network = e2b_network_json(buf_span(&shown), &has_internet);

	assert_false(has_internet);
	assert_members(network, "{'allowOut':['192.0.2.1/32','*.a.test'],"
				"'denyOut':['10.0.0.0/8','0.0.0.0/0'],'dnsServers':['192.0.2.53'],"
				"'rules':{'a.test':[{'transform':{'headers':"
				"{'X-A':'<hidden>','X-B':'b'}}}]},"
				"'egressProxy':{'address':'[2001:db8::1]:1080','username':'me',"
				"'tls':{'enabled':true,'serverName':'p.test'}}}");
}

static void mistakes_are_named_and_no_value_is_quoted(void **state)
{
	static const struct {
		enum wish_form form;
		const char *body, *cause;
	} cases[] = {
		{ FORM_V1, "{'network':['a']}", "network must be an object" },
		{ FORM_V1, "{'network':{'deny':[]}}", "\"deny\" in network" },
		{ FORM_V1, "{'network':{'allow':'a'}}", "network.allow must be a list" },
		{ FORM_V1, "{'network':{'allow':['a',1]}}", "network.allow[1] must be a string" },
		{ FORM_V1, "{'network':{'allow':['a','b:0']}}",
		  "network.allow[1], \"b:0\": a port" },
		{ FORM_V1, "{'network':{'allow':['https://me:hush@a']}}",
		  "network.allow[0], \"@a\"" },
		{ FORM_V1, "{'network':{'allow':['preset:defaults']}}", "no such preset" },
		{ FORM_V1, "{'network':{'limits':{'connections':257}}}",
		  "limits.connections must" },
		{ FORM_V1, "{'network':{'limits':{'bytes_out':0}}}", "limits.bytes_out must" },
		{ FORM_V1, "{'network':{'limits':{'bytes':1}}}", "\"bytes\" in network.limits" },
		{ FORM_V1, "{'secrets':{'a':'hush'}}", "secrets must be a list" },
		{ FORM_V1, "{'secrets':[{'value':'hush\n'}]}", "not valid JSON" },
		{ FORM_E2B_CHANGE, HEADERS("'A':hush"), "not valid JSON" },
		{ FORM_E2B_CHANGE, PROXY(",'password':'hush"), "not valid JSON" },
		{ FORM_V1, "{'secrets':['a',2]}", "secrets[1] must be a name or an object" },
		{ FORM_V1, "{'secrets':['a=hush']}", "secrets[0]: a secret's name" },
		{ FORM_V1, "{'secrets':[{}]}", "secrets[0].name: " },
		{ FORM_V1, "{'secrets':[{'name':'a','value':'hush'}]}", "secrets[0].hosts must" },
		{ FORM_V1,
		  "{'secrets':[{'name':'a','value':'hush','hosts':['preset:registries',"
		  "'preset:registries','preset:registries','preset:registries','preset:registries']}]}",
		  "at most 64 rules" },
		{ FORM_V1, "{'secrets':[{'name':'a','hosts':['b']}]}", "hosts goes with a value" },
		{ FORM_V1, "{'secrets':[{'name':'a','value':'hush','hosts':['*']}]}", "any host" },
		{ FORM_V1, "{'secrets':[{'name':'a','value':'hush\\n'}]}",
		  "value: byte 5 is a line" },
		{ FORM_V1, OWN(",'variable':'A=hush'"), "secrets[0].variable must" },
		{ FORM_V1, OWN(",'header':'host'"), "secrets[0].header: Host frames" },
		{ FORM_V1, OWN(",'expires_at':5"), "secrets[0].expires_at must" },
		{ FORM_V1, OWN(",'aws_role':'r'"), "\"aws_role\" in secrets[0]" },
		{ FORM_V1_CHANGE, "{'limits':{}}", "allow is required" },
		{ FORM_V1_CHANGE, "{'allow':[],'secrets':[]}", "\"secrets\" in the request" },
		{ FORM_E2B, "{'allow_internet_access':0}", "must be true or false" },
		{ FORM_E2B, "{'network':{'denyOut':['a.test']}}",
		  "network.denyOut[0], \"a.test\"" },
		{ FORM_E2B_CHANGE, "{'allowOut':['10.0.0.1/8']}", "starts at 10.0.0.0/8" },
		{ FORM_E2B_CHANGE, "{'dnsServers':['::1']}", "dnsServers[0]" },
		{ FORM_E2B_CHANGE, "{'dnsServers':[1,2,3,4,5,6,7,8,9,10,11]}", "over 10 items" },
		{ FORM_E2B_CHANGE, "{'maskRequestHost':'a'}", "unknown field" },
		{ FORM_E2B_CHANGE, "{'rules':{'a b':[]}}", "rules[\"a b\"]: " },
		{ FORM_E2B_CHANGE, "{'rules':{'a':{}}}", "rules[\"a\"] must be a list" },
		{ FORM_E2B_CHANGE, "{'rules':{'a':[{},{'headers':{}}]}}", "in rules[\"a\"][1]" },
		{ FORM_E2B_CHANGE, HEADERS("'content-length':'1'"), "Content-Length frames" },
		{ FORM_E2B_CHANGE, HEADERS("'X-A: hush':''"), "headers[\"X-A\"]: expected" },
		{ FORM_E2B_CHANGE, HEADERS("'A':'hush\\r\\nHost: b'"), "line break" },
		{ FORM_E2B_CHANGE, HEADERS("'A':'hush\\u0000'"), "control character" },
		{ FORM_E2B_CHANGE, HEADERS("'A':'<hidden>'"), "give the value again" },
		{ FORM_E2B_CHANGE, HEADERS("'A':'${e2b.identity.tokens.a}'"), "not supported" },
		{ FORM_E2B_CHANGE, "{'egressProxy':{'address':'me:hush@p:1'}}", "address must" },
		{ FORM_E2B_CHANGE, "{'egressProxy':{'address':'*.p:1'}}", "address must" },
		{ FORM_E2B_CHANGE, "{'egressProxy':{'address':'p'}}", "address must" },
		{ FORM_E2B_CHANGE, PROXY(",'password':'hush'"), "goes with a username" },
		{ FORM_E2B_CHANGE, PROXY(",'tls':{}"), "egressProxy.tls.enabled must" },
		{ FORM_E2B_CHANGE, PROXY(",'tls':{'enabled':false,'serverName':'a'}"),
		  "not enabled" },
		{ FORM_E2B_CHANGE, PROXY(",'tls':{'enabled':true,'caCert':'ca.pem'}"), "in PEM" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		if (read_text(cases[i].form, span_text(quoted(cases[i].body))) == 0)
			fail_msg("%s was taken", cases[i].body);
		assert_contains(problem.message, cases[i].cause);
		assert_null(strstr(problem.message, "hush"));
	}
}

static int read_repeated(const char *start, const char *item, size_t times, const char *end)
{
	cleanup_buf struct buf text = TEST_BUF;

	put_text(&text, quoted(start));
	put_repeated(&text, quoted(item), times);
	put_text(&text, quoted(end));
	return read_text(FORM_V1, buf_span(&text));
}

static void counts_and_sizes_are_taken_up_to_their_limits(void **state)
{
	static const char rules[] = "{'network':{'allow':['a'", secrets[] = "{'secrets':['a'";
	cleanup_buf struct buf large = TEST_BUF;

	(void)state;
	assert_int_equal(read_repeated(rules, ",'a'", RULES_MAX - 1, "]}}"), 0);
	assert_true(read_repeated(rules, ",'a'", RULES_MAX, "]}}") < 0);
	assert_contains(problem.message, "network.allow has over 1024 items");
	assert_int_equal(read_repeated(secrets, ",'a'", CREDENTIALS_MAX - 1, "]}"), 0);
	assert_true(read_repeated(secrets, ",'a'", CREDENTIALS_MAX, "]}") < 0);
	assert_contains(problem.message, "at most 64 secrets");

	put_text(&large, quoted("{'secrets':['a'"));
	for (int i = 1; i <= 3; i++) {
		put_text(&large, quoted(",{'name':'a','hosts':['a'],'value':'"));
		put_repeated(&large, "v", SECRET_VALUE_MAX);
		put_text(&large, "\"}]}");
		assert_int_equal(read_text(FORM_V1, buf_span(&large)) == 0, i < 3);
		large.len -= 2;
	}
	assert_contains(problem.message, "over 44 KiB together");
}

static bool same_digest(enum create_api api, const char *one, const char *other)
{
	struct create_request requests[2];

	for (int i = 0; i < 2; i++) {
		cleanup_json json_t *body = json_load_object(span_text(quoted(i ? other : one)),
							     "it", &problem);

		assert_int_equal(create_request_read(&requests[i], api, body, "k", &problem), 0);
		create_request_done(&requests[i]);
	}
	return !strcmp(requests[0].order.idempotency.digest, requests[1].order.idempotency.digest);
}

#define NETWORK(part) "{'network':" part "}"

static void digest_tells_nothing_of_values(void **state)
{
	(void)state;
	assert_true(same_digest(CREATE_V1, OWN(""),
				"{'secrets':[{'name':'a','value':'guess','hosts':['a.test']}]}"));
	assert_false(same_digest(CREATE_V1, OWN(""), OWN(",'header':'X'")));
	assert_true(
		same_digest(CREATE_E2B, NETWORK(HEADERS("'A':'1'")), NETWORK(HEADERS("'A':'2'"))));
	assert_false(
		same_digest(CREATE_E2B, NETWORK(HEADERS("'A':'1'")), NETWORK(HEADERS("'B':'1'"))));
	assert_true(same_digest(CREATE_E2B, NETWORK(PROXY(",'username':'a','password':'1'")),
				NETWORK(PROXY(",'username':'a','password':'2'"))));
}

static struct run_input input_of(const char *text)
{
	struct run_input in;

	run_input_init(&in, false);
	assert_int_equal(run_input_feed(&in, span_text(quoted(text)), true, &problem), 0);
	return in;
}

static void variables_come_ahead_of_a_runs_own(void **state)
{
	static const char *const pairs[][2] = {
		{ "{'argv':['a'],'stdin':'b'}", "{'argv':['a'],'stdin':'b','env':{'T':'p'}}" },
		{ "{'argv':['a'],'user':'u','env':{'A':'b'}}",
		  "{'argv':['a'],'user':'u','env':{'T':'p','A':'b'}}" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(pairs); i++) {
		struct run_input in = input_of(pairs[i][0]), wanted = input_of(pairs[i][1]);

		assert_int_equal(run_request_add_variables(&in.request, span_of("T=p", 4),
							   &in.frames, &problem),
				 0);
		assert_true(span_equal(buf_span(&in.frames), buf_span(&wanted.frames)));
		assert_int_equal(in.request.exec_end, wanted.request.exec_end);
		run_input_done(&in);
		run_input_done(&wanted);
	}
}

static void damaged_requests_are_refused_or_sound(void **state)
{
	int sound = 0;

	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		cleanup_buf struct buf text = TEST_BUF;

		put_text(&text, quoted(i % 2 ? every_v1 : every_e2b));
		if (i % 4 < 2)
			damage(&text);
		else
			text.data[random_below(text.len)] = ' ' + random_below('~' - ' ');
		sound += check_wish(i % 2 ? FORM_V1 : FORM_E2B_CHANGE, buf_span(&text));
	}
	assert_in_range(sound, ROUNDS / 100, ROUNDS / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(request_that_asks_for_nothing_has_no_wish),
		cmocka_unit_test(default_grant_is_given_up_only_in_so_many_words),
		cmocka_unit_test(v1_is_read_whole),
		cmocka_unit_test(e2b_is_read_whole_and_shown_in_its_own_words),
		cmocka_unit_test(mistakes_are_named_and_no_value_is_quoted),
		cmocka_unit_test(counts_and_sizes_are_taken_up_to_their_limits),
		cmocka_unit_test(digest_tells_nothing_of_values),
		cmocka_unit_test(variables_come_ahead_of_a_runs_own),
		cmocka_unit_test(damaged_requests_are_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
