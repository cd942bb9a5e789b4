/* PUT /v1/node/update, through the real gateway. */
#include <stdio.h>

#include "lib/update/update_file.h"
#include "tests/gateway/rig.h"

static void begin(struct client *c, const char *query, unsigned long long bytes)
{
	char head[256];

	client_close(c);
	client_open(c, NULL);
	snprintf(head, sizeof(head),
		 "PUT /v1/node/update%s HTTP/1.1\r\nContent-Length: %llu\r\n\r\n", query, bytes);
	client_send(c, head);
}

static void file_follows_the_version_that_is_asked_for(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	begin(&c, "?older=1.2", 4);
	client_send(&c, "file");

	const struct broker_msg *ask = broker_admit(&s);

	assert_int_equal(ask->admin.action, ADMIN_UPDATE);
	assert_string_equal(ask->admin.detail, "older=1.2");
	assert_string_equal(server_read(&s), "1.2\nfile");
	server_reply(&s, ADMIN_DONE, span_text("{\"slot\":\"b\"}"));
	client_expect(&c, 200, "{'slot':'b'}");
	sandbox_expect_release(&s);
}

static void refusal_need_not_wait_for_the_rest_and_a_client_that_leaves_frees_all(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	begin(&c, "", UPDATE_BYTES_MAX);
	broker_admit(&s);
	server_reply(&s, ADMIN_INVALID, span_text("not signed"));
	client_expect(&c, 400, "{'message':'not signed'}");
	sandbox_close(&s);

	begin(&c, "", MIB);
	broker_admit(&s);
	client_close(&c);
	sandbox_expect_release(&s);
}

static void what_cannot_be_an_update_is_refused_at_once(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	begin(&c, "", UPDATE_BYTES_MAX + 1);
	client_expect(&c, 413, "{'code':'too_large'}");
	begin(&c, "?older=1%0A", 1);
	client_expect(&c, 400, "{'code':'invalid_request'}");
	begin(&c, "", 0);
	client_expect(&c, 400, "{'code':'invalid_request'}");
}

static void client_or_node_that_stalls_is_given_up(void **state)
{
	(void)state;
	limits.reader_ms = 100;
	limits.admin_ms = 150;
	rig_start();
	for (int whole = 0; whole < 2; whole++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		begin(&c, "", 4);
		client_send(&c, whole ? "file" : "fi");
		broker_admit(&s);

		const json_t *problem = client_expect(&c, whole ? 503 : 408, "{}");

		assert_contains(json_string_value(json_object_get(problem, "message")),
				whole ? "no progress with the update for 150 ms" :
					"paused for over 100 ms");
		sandbox_expect_release(&s);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(file_follows_the_version_that_is_asked_for),
		rig_test(refusal_need_not_wait_for_the_rest_and_a_client_that_leaves_frees_all),
		rig_test(what_cannot_be_an_update_is_refused_at_once),
		rig_test(client_or_node_that_stalls_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
