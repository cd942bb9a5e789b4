/* Exports and imports, with the test as the broker and the depot. */
#include <poll.h>
#include <sys/socket.h>

#include "lib/msg/channel.h"
#include "tests/gateway/stored_play.h"

#define FULL_MS 300
#define HELD_MAX (64 * MIB)
#define IMPORT "POST /v1/import?name=b&new_id=true HTTP/1.1\r\n"

static const struct stored volume = { ITEM_VOLUME, "v1", "b", .size_bytes = GIB };
static uint8_t block[64 * KIB];

static void tell_outcome(struct sandbox *depot, const struct broker_msg *m)
{
	assert_int_equal(channel_send(depot->lease, broker_msg_fields, m, NULL), 0);
	close_fd(&depot->lease);
}

static void tell_refusal(struct sandbox *depot, enum refusal_reason reason)
{
	tell_outcome(depot, &(struct broker_msg){ BROKER_REFUSAL, .refusal = { reason, 0, "no" } });
}

static void begin_export(struct client *c, struct sandbox *depot)
{
	client_open(c, NULL);
	client_ask(c, "GET /v1/volumes/a/export", "");

	const struct broker_msg *ask = broker_expect_storage(STORAGE_EXPORT);

	assert_int_equal(ask->storage.kind, ITEM_VOLUME);
	assert_string_equal(ask->storage.name, "a");
	broker_open_transfer(BROKER_STORED, ask->id, depot);
}

static void export_waits_for_its_client_and_ends_only_after_its_outcome(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };
	cleanup_buf struct buf sent = TEST_BUF;

	(void)state;
	rig_start();
	begin_export(&c, &depot);
	while (comes_within(depot.agent, POLLOUT, FULL_MS)) {
		random_fill(block, 64);

		ssize_t n = send(depot.agent, block, sizeof(block), MSG_DONTWAIT);

		assert_true(n > 0 && buf_put(&sent, block, n) == 0 && sent.len < HELD_MAX);
	}
	close_fd(&depot.agent);
	while (c.body.len < sent.len)
		client_receive(&c);
	assert_true(span_equal(buf_span(&c.body), buf_span(&sent)));
	assert_false(c.complete || c.in.len > 0 || comes_within(c.fd, POLLIN, FULL_MS));
	tell_outcome(&depot, stored_answer(0, stored_fields, &volume, false));
	client_receive(&c);
	assert_true(c.complete && c.status == 200);
	rig_ping(&c);
}

static void export_whose_outcome_comes_first_still_sends_all(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };

	(void)state;
	rig_start();
	begin_export(&c, &depot);
	tell_outcome(&depot, stored_answer(0, stored_fields, &volume, false));
	assert_false(comes_within(c.fd, POLLIN, FULL_MS));
	assert_int_equal(write(depot.agent, "abc", 3), 3);
	close_fd(&depot.agent);
	while (!c.complete)
		client_receive(&c);
	assert_true(span_equal(buf_span(&c.body), span_text("abc")));
}

static void export_that_fails_does_not_look_whole(void **state)
{
	(void)state;
	rig_start();
	for (int broker_dies = 0; broker_dies < 2; broker_dies++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox depot = { 0 };

		begin_export(&c, &depot);
		assert_int_equal(write(depot.agent, "abc", 3), 3);
		close_fd(&depot.agent);
		while (c.body.len < 3)
			client_receive(&c);
		if (broker_dies)
			close_fd(&depot.lease);
		else
			tell_refusal(&depot, REFUSED_DAMAGED);
		client_expect_end(&c);
		assert_false(c.complete || tls_end_announced(c.tls));
	}
}

static void export_that_fails_before_its_first_byte_says_why(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };

	(void)state;
	rig_start();
	begin_export(&c, &depot);
	close_fd(&depot.agent);
	tell_refusal(&depot, REFUSED_DAMAGED);
	client_expect(&c, 500, "{'code':'damaged'}");
	client_send(&c, "GET /v1/volumes/a/export HTTP/1.0\r\n\r\n");
	client_expect(&c, 400, "{'message':'an export needs HTTP/1.1'}");
}

static void export_whose_client_leaves_or_whose_depot_stalls_is_let_go(void **state)
{
	(void)state;
	limits.storage_ms = 1000;
	rig_start();
	for (int leaves = 0; leaves < 2; leaves++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox depot = { 0 };

		begin_export(&c, &depot);
		if (leaves)
			client_close(&c);
		else
			client_expect(&c, 500, "{'code':'storage_failed'}");
		assert_string_equal(server_read(&depot), "");
	}
}

static void begin_import(struct client *c, struct sandbox *depot)
{
	client_open(c, NULL);
	client_send(c, IMPORT "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n");

	const struct broker_msg *ask = broker_expect_storage(STORAGE_IMPORT);

	assert_true(ask->storage.new_id);
	assert_string_equal(ask->storage.name, "b");
	broker_open_transfer(BROKER_STORED, ask->id, depot);
}

static void import_passes_the_body_and_its_end_on(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };

	(void)state;
	rig_start();
	begin_import(&c, &depot);
	client_send(&c, "2\r\nde\r\n0\r\n\r\n");
	assert_string_equal(server_read(&depot), "abcde");
	tell_outcome(&depot, stored_answer(0, stored_fields, &volume, false));
	client_expect(&c, 201, "{'kind':'volume','id':'v1','name':'b'}");
	rig_ping(&c);

	client_ask(&c, "POST /v1/import", "");
	client_expect(&c, 400, "{'code':'invalid_request'}");
}

static void import_waits_for_the_depot_and_tells_its_refusal(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };

	(void)state;
	rig_start();
	begin_import(&c, &depot);
	client_send(&c, "10000000\r\n");
	client_flood(&c, span_of(block, sizeof(block)));
	close_fd(&depot.agent);
	tell_refusal(&depot, REFUSED_OVER_QUOTA);
	client_expect(&c, 507, "{'code':'over_quota'}");
}

static void import_whose_client_falls_silent_is_given_up(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox depot = { 0 };

	(void)state;
	limits.reader_ms = 100;
	rig_start();
	begin_import(&c, &depot);
	client_expect(&c, 408, "{'code':'request_timeout'}");
	assert_string_equal(server_read(&depot), "abc");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(export_waits_for_its_client_and_ends_only_after_its_outcome),
		rig_test(export_whose_outcome_comes_first_still_sends_all),
		rig_test(export_that_fails_does_not_look_whole),
		rig_test(export_that_fails_before_its_first_byte_says_why),
		rig_test(export_whose_client_leaves_or_whose_depot_stalls_is_let_go),
		rig_test(import_passes_the_body_and_its_end_on),
		rig_test(import_waits_for_the_depot_and_tells_its_refusal),
		rig_test(import_whose_client_falls_silent_is_given_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
