/* The routes that bring the key of an encrypted state, through the real gateway. */
#include <stdio.h>

#include "lib/storage/disk_key.h"
#include "supervisor/gateway/node/disk_key_text.h"
#include "tests/gateway/rig.h"
#include "tests/support/disk_key.h"

#define UNLOCK "POST /v1/node/unlock"
#define CHANGE "PUT /v1/node/disk-key"
#define KEY "\"" SOME_DISK_KEY "\""

static void request(struct client *c, const char *line, const char *body, int bytes)
{
	static char text[2 * DISK_KEY_BODY_MAX];

	snprintf(text, sizeof(text), "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%*s", line,
		 MAX(strlen(body), (size_t)bytes), bytes, body);
	client_send(c, text);
}

static struct disk_key_request carried(struct sandbox *s)
{
	struct disk_key_request found;

	server_read(s);
	assert_int_equal(wire_decode(disk_key_request_fields, &found,
				     span_of(s->in.data, s->in.len - 1)),
			 0);
	assert_string_equal(found.key.text, SOME_DISK_KEY);
	return found;
}

static void key_goes_to_the_stream_and_not_to_the_broker(void **state)
{
	cleanup_sandbox struct sandbox first = { 0 }, second = { 0 };
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	request(&c, UNLOCK, "{\"first\": true, \"key\": \"" SOME_DISK_KEY "\\r\\n\"}",
		DISK_KEY_BODY_MAX);

	const struct broker_msg *ask = broker_admit(&first);

	assert_int_equal(ask->admin.action, ADMIN_UNLOCK);
	assert_string_equal(ask->admin.detail, "{\"first\":true}");
	assert_true(carried(&first).first);
	server_reply(&first, ADMIN_WRONG_KEY, span_text("no"));
	client_expect(&c, 403, "{'code':'wrong_key','message':'no'}");

	request(&c, CHANGE, "{\"key\": " KEY ", \"new_key\": " KEY "}", 0);
	ask = broker_admit(&second);
	assert_int_equal(ask->admin.action, ADMIN_CHANGE_KEY);
	assert_string_equal(ask->admin.detail, "");

	struct disk_key_request change = carried(&second);

	assert_string_equal(change.new_key.text, SOME_DISK_KEY);
	server_reply(&second, ADMIN_TOO_OFTEN, span_text("wait"));
	client_expect(&c, 429, "{'code':'too_often'}");
}

static void bad_request_is_refused_without_being_quoted(void **state)
{
	static const char *const cases[][3] = {
		{ UNLOCK, "{}", "key must be" },
		{ UNLOCK, "{\"key\": \"kilndisk-0123456789\"}", "too few characters" },
		{ UNLOCK, "{\"key\": " KEY ", \"first\": 1}", "first" },
		{ UNLOCK, "{\"key\": " KEY ", \"new_key\": " KEY "}", "unknown field \"new_key\"" },
		{ UNLOCK, "{" KEY ": true}", "unknown field" },
		{ UNLOCK, "{\"key\" \"0123456789\"}", "not valid JSON" },
		{ CHANGE, "{\"key\": " KEY "}", "new_key must be" },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		request(&c, cases[i][0], cases[i][1], 0);

		const char *message =
			json_string_value(json_object_get(client_expect(&c, 400, "{}"), "message"));

		assert_contains(message, cases[i][2]);
		assert_null(strstr(message, "0123"));
	}
	request(&c, UNLOCK, "{\"key\": " KEY "}", DISK_KEY_BODY_MAX + 1);
	client_expect(&c, 413, "{'message':'the request is over 4096 bytes'}");
	assert_false(broker_has_news(0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(key_goes_to_the_stream_and_not_to_the_broker),
		rig_test(bad_request_is_refused_without_being_quoted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
