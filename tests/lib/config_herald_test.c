#include <stdio.h>

#include "lib/config/check.h"
#include "tests/support/test.h"

#define SECRET "aHVudGVyaHVudGVyaHVudGVyaHVudGVy"
#define HOOK(url) "approvals: {webhook: {secret: " SECRET ", url: '" url "'}}"

static struct node_config config;
static struct herald_order order;
static struct error err;

static int parse(const char *text)
{
	return node_config_parse(span_text(text), &config, &err);
}

/* Returns whether there is one. */
static bool take_order(enum herald herald)
{
	static struct buf bytes = { .max = HERALD_ORDER_MAX };

	bytes.len = 0;
	assert_int_equal(herald_config_encode(&config.heralds[herald], "n", &bytes), 0);
	return wire_decode(herald_order_fields, &order, buf_span(&bytes)) == 0;
}

static void nobody_is_told_by_default(void **state)
{
	static const char *const texts[] = { "", "audit:\napprovals:\n", "audit:\n  syslog:\n" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
		assert_int_equal(parse(texts[i]), 0);
		assert_false(take_order(HERALD_SYSLOG) || take_order(HERALD_WEBHOOK));
	}
}

static void servers_are_read_as_people_write_them(void **state)
{
	static const char *const collectors[][2] = {
		{ "Logs.Example.com", "logs.example.com:6514" },
		{ "TLS://10.0.0.1:514", "10.0.0.1:514" },
		{ "'[2001:db8::1]'", "[2001:db8::1]:6514" },
	};
	char text[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(collectors); i++) {
		sprintf(text, "\357\273\277audit:\r\n  syslog:\r\n\r\n    server: %s # a\r\n",
			collectors[i][0]);
		assert_int_equal(parse(text), 0);
		assert_true(take_order(HERALD_SYSLOG) && order.server.tls);
		assert_string_equal(order.server.authority, collectors[i][1]);
	}
	assert_int_equal(parse(HOOK("https://a.test?x=/y")), 0);
	assert_true(take_order(HERALD_WEBHOOK) && order.server.port == 443);
	assert_string_equal(order.path, "/?x=/y");
	assert_true(span_equal(order.key, span_text("hunterhunterhunterhunter")));
}

static void mistakes_are_named_and_quote_no_secret(void **state)
{
	static const char *const cases[][2] = {
		{ "audit: {syslog: {ca: a}}", "it needs `server`" },
		{ "audit: {syslog: {server: 'udp://a.test'}}", "always reached by TLS" },
		{ "audit: {syslog: {server: '*.test'}}", "one host" },
		{ "audit: light", "expected a map" },
		{ "approvals: {timeout: 5min}", "the keys here are webhook" },
		{ "approvals: {webhook: {url: 'https://a.test'}}", "it needs `secret`" },
		{ "approvals: {webhook: {url: 'https://a.test', secret: hunter22}}", "24 to 64" },
		{ HOOK("a.test/hunter"), "write https://HOST" },
		{ HOOK("https://u:hunter@a.test/"), "no user or password" },
		{ HOOK("https://a.test/hunter x"), "%XX" },
	};
	static struct config_mistakes mistakes;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(parse(cases[i][0]), -EINVAL);
		assert_contains(err.text, "line 1: ");
		assert_contains(err.text, cases[i][1]);
		assert_null(strstr(err.text, "hunter"));
	}
	node_config_check(span_text("audit: {syslog: {server: a.test, ca: ca.pem}}"), &config,
			  &mistakes);
	assert_contains(mistakes.at[0].text, "audit.syslog.ca: it holds no certificate");
}

static void whatever_is_accepted_fits_in_a_request(void **state)
{
	static const char bytes[] = "aaaa/?#%:@. \\rn=+";
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 2000; round++) {
		char odd[5] = "", text[256];
		bool in_secret = round % 2;

		for (size_t i = 0; i + 1 < sizeof(odd); i++)
			odd[i] = bytes[random_below(sizeof(bytes) - 1)];
		sprintf(text, "approvals: {webhook: {url: \"http://a.test%s\", secret: \"%s%s\"}}",
			in_secret ? "" : odd, SECRET, in_secret ? odd : "");
		if (parse(text) < 0)
			continue;
		accepted++;
		assert_true(take_order(HERALD_WEBHOOK) && order.key.len >= HERALD_KEY_MIN);
		assert_true(order.path[0] == '/' && !strpbrk(order.path, " \r\n#"));
		assert_null(strpbrk(order.server.authority, " \r\n@"));
	}
	assert_true(accepted > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nobody_is_told_by_default),
		cmocka_unit_test(servers_are_read_as_people_write_them),
		cmocka_unit_test(mistakes_are_named_and_quote_no_secret),
		cmocka_unit_test(whatever_is_accepted_fits_in_a_request),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
