/* Metrics and logs, and with them what every call has in common. */
#include <poll.h>
#include <sys/socket.h>

#include "lib/msg/agent_report_msg.h"
#include "supervisor/gateway/json/slow_json.h"
#include "tests/gateway/rig.h"

static struct buf frames = { .max = GIB };

static void get(struct client *c, const char *target)
{
	client_send(c, "GET ");
	client_send(c, target);
	client_send(c, " HTTP/1.1\r\n\r\n");
}

static void say_report(const struct report_msg *m)
{
	assert_int_equal(agent_put_family(&frames, AGENT_REPORT, report_msg_fields, m), 0);
}

static void say_entry(uint64_t seq, enum log_kind kind, const char *text)
{
	say_report(&(struct report_msg){ REPORT_ENTRY,
					 .entry = { seq, seq * 1000, kind, 7, span_text(text) } });
}

static void answer(struct sandbox *s)
{
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(s, &frames);
}

static void samples_are_filtered_by_whole_seconds(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	get(&c, "/v1/sandboxes/dev1/metrics?start=2&end=2");

	const struct broker_msg *ask = broker_allow(&s);

	assert_int_equal(ask->use.action, USE_METRICS);
	assert_string_equal(ask->use.pass.sandbox, "dev1");
	for (uint64_t ms = 1999; ms < 4000; ms += 1000)
		say_report(&(struct report_msg){ REPORT_SAMPLE,
						 .sample = { ms, 1250, 5, 4, 3, 2, 1 } });
	answer(&s);

	json_t *samples = json_object_get(client_expect(&c, 200, "{}"), "samples");

	assert_int_equal(json_array_size(samples), 1);
	assert_members(
		json_array_get(samples, 0),
		"{'time':'1970-01-01T00:00:02.999Z','cpus':2,'cpu_used_percent':12.5,"
		"'memory_bytes':5,'memory_used_bytes':4,'memory_cache_bytes':3,'disk_bytes':2,'disk_used_bytes':1}");
}

static void the_e2b_log_is_searched_and_paged(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	get(&c,
	    "/v2/sandboxes/dev1/logs?direction=backward&cursor=4000&level=info&search=x&limit=1");
	broker_allow(&s);
	say_entry(1, LOG_EVENT, "x past the limit");
	say_entry(2, LOG_WARNING, "x \xff");
	say_entry(3, LOG_STDOUT, "x below the level");
	say_entry(4, LOG_EVENT, "not sought");
	say_entry(5, LOG_EVENT, "x after the cursor");
	answer(&s);
	client_expect(&c, 200,
		      "{'logs':[{'timestamp':'1970-01-01T00:00:02.000Z','message':'x \\ufffd',"
		      "'level':'warn','fields':{'kind':'warning','pid':'7'}}]}");
}

static void an_agent_gets_no_more_room_than_an_honest_one_needs(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int extra = 0; extra < 2; extra++) {
		cleanup_sandbox struct sandbox s = { 0 };

		get(&c, "/v1/sandboxes/dev1/metrics");
		broker_allow(&s);
		for (int i = 0; i < SAMPLES_MAX + 1 + extra; i++)
			say_report(&(struct report_msg){ .type = REPORT_SAMPLE });
		answer(&s);
		client_expect(&c, extra ? 502 : 200, extra ? "{'code':'sandbox_failed'}" : "{}");
	}
}

/* Each of these bytes is six in JSON, so the reply has 3 MiB. */
static void get_a_full_log(struct client *c)
{
	cleanup_sandbox struct sandbox s = { 0 };
	char text[LOG_TEXT_MAX + 1] = "";

	memset(text, 1, LOG_TEXT_MAX);
	get(c, "/v1/sandboxes/dev1/logs");
	broker_allow(&s);
	for (uint64_t seq = 1; seq <= LOG_BYTES_MAX / LOG_TEXT_MAX; seq++)
		say_entry(seq, LOG_STDOUT, text);
	say(&frames, AGENT_DONE, NULL);
	/* The gateway may refuse half way. */
	send(s.agent, frames.data, frames.len, MSG_NOSIGNAL);
	frames.len = 0;
	assert_true(comes_within(s.agent, POLLRDHUP, RIG_WAIT_MS));
}

static void a_reply_counts_in_full_until_its_last_byte_has_left(void **state)
{
	cleanup_client struct client slow = { 0 }, c = { 0 };

	(void)state;
	limits.memory_bytes = 4 * MIB;
	rig_start();
	client_open(&slow, NULL);
	client_open(&c, NULL);
	setsockopt(slow.fd, SOL_SOCKET, SO_RCVBUF, &(int){ 64 * KIB }, sizeof(int));
	get_a_full_log(&slow);
	while (slow.body.len < 3 * MIB / 2)
		client_receive(&slow);
	get_a_full_log(&c);
	client_expect(&c, 503, "{'code':'overloaded'}");
	client_expect(&slow, 200, "{}");
	get_a_full_log(&c);
	client_expect(&c, 200, "{}");
}

static void each_way_for_an_agent_to_fail_ends_the_call_alone(void **state)
{
	cleanup_client struct client c = { 0 };
	static const struct error why = { "why" };

	(void)state;
	limits.agent_ms = 300;
	rig_start();
	client_open(&c, NULL);
	rig_ping(&c);

	size_t descriptors = rig_descriptors();

	for (int way = 0; way < 5; way++) {
		cleanup_sandbox struct sandbox s = { 0 };
		static const char *const words[] = { "why", "protocol", "protocol", "killed",
						     "no progress for 300 ms" };

		get(&c, "/sandboxes/dev1/metrics");
		broker_allow(&s);
		if (way == 0)
			agent_put_failure(&frames, -EMFILE, &why);
		else if (way == 1)
			say_entry(1, LOG_EVENT, "of another type");
		else if (way == 2)
			put_text(&frames, "\xff\xff\xff\xff");
		else if (way == 3)
			close_fd(&s.agent);
		sandbox_say(&s, &frames);

		json_t *reply = client_expect(&c, way ? 502 : 429,
					      way ? "{'code':502}" : "{'code':429}");

		assert_contains(json_string_value(json_object_get(reply, "message")), words[way]);
	}
	rig_ping(&c);
	assert_int_equal(rig_descriptors(), descriptors);
}

static void a_client_that_goes_closes_its_stream(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	get(&c, "/v1/sandboxes/dev1/logs?wait_ms=50000");
	broker_allow(&s);
	assert_true(comes_within(s.agent, POLLIN, RIG_WAIT_MS));
	assert_false(comes_within(s.agent, POLLRDHUP, 0));
	client_close(&c);
	assert_true(comes_within(s.agent, POLLRDHUP, RIG_WAIT_MS));
}

static void a_long_body_is_parsed_like_a_short_one(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int whole = 0; whole < 2; whole++) {
		cleanup_sandbox struct sandbox s = { 0 };
		cleanup_buf struct buf body = TEST_BUF;
		char head[128];

		put_repeated(&body, " ", QUICK_PARSE_BYTES);
		put_text(&body, whole ? "{}" : "{");
		snprintf(head, sizeof(head),
			 "GET /v1/sandboxes/dev1/logs HTTP/1.1\r\nContent-Length: %zu\r\n\r\n",
			 body.len);
		client_send(&c, head);
		client_send_bytes(&c, buf_span(&body));
		if (whole) {
			broker_allow(&s);
			answer(&s);
		}
		client_expect(&c, whole ? 200 : 400,
			      whole ? "{'entries':[],'next':0}" : "{'code':'invalid_json'}");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(samples_are_filtered_by_whole_seconds),
		rig_test(the_e2b_log_is_searched_and_paged),
		rig_test(an_agent_gets_no_more_room_than_an_honest_one_needs),
		rig_test(a_reply_counts_in_full_until_its_last_byte_has_left),
		rig_test(each_way_for_an_agent_to_fail_ends_the_call_alone),
		rig_test(a_client_that_goes_closes_its_stream),
		rig_test(a_long_body_is_parsed_like_a_short_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
