/* The routes of processes, with agents that a booted sandbox cannot be made to imitate. */
#include <poll.h>
#include <stdio.h>

#include "supervisor/gateway/conn/connect.h"
#include "tests/gateway/process_checks.h"
#include "tests/gateway/rig.h"

static struct buf frames = { .max = GIB };

static void tell(struct process_msg m)
{
	assert_int_equal(process_msg_put(&frames, &m), 0);
}

static void say_started(struct sandbox *s)
{
	tell((struct process_msg){ PROCESS_STARTED, .started = { 7, false, { 10, 0 } } });
	sandbox_say(s, &frames);
}

static void post(struct client *c, const char *path, const char *headers, const char *body)
{
	bool framed = strstr(path, "process.Process");
	uint8_t len = strlen(body);
	char head[512];

	snprintf(head, sizeof(head), "POST %s HTTP/1.1\r\n%s%sContent-Length: %d\r\n\r\n", path,
		 framed ? "E2b-Sandbox-Id: dev1\r\n" : "", headers,
		 len + (framed ? CONNECT_HEAD_BYTES : 0));
	client_send(c, head);
	if (framed)
		client_send_bytes(c, span_of((uint8_t[]){ 0, 0, 0, 0, len }, CONNECT_HEAD_BYTES));
	client_send(c, quoted(body));
}

static void expect_in_stream(struct client *c, const char *text)
{
	do
		client_receive(c);
	while (!c->complete);
	assert_non_null(memmem(c->body.data, c->body.len, text, strlen(text)));
}

/* All that the gateway sends until it closes. */
static void expect_frames(struct sandbox *s, const char *wanted)
{
	cleanup_buf struct buf trace = TEST_BUF;

	do
		assert_true(comes_within(s->agent, POLLIN, RIG_WAIT_MS));
	while (buf_read(&s->in, s->agent, MIB) > 0);
	trace_process_frames(buf_span(&s->in), &trace);
	assert_string_equal((char *)trace.data, wanted);
}

static void agent_hears_what_was_passed_on_even_at_the_end(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	post(&c, "/process.Process/Connect", "", "{'process':{'pid':7}}");
	assert_string_equal(broker_allow(&s)->use.detail, "pid 7");
	say_started(&s);
	say(&frames, AGENT_STDOUT, "abc");
	tell((struct process_msg){ PROCESS_ENDED, .end = { .code = 137, .oom_killed = true } });
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);
	expect_in_stream(&c, "\"error\":\"exit status 137 (out of memory)\"");
	expect_frames(&s, "ATTACH(7,,1,0,0) PASSED(13,0) ");
}

/* Older SDKs decode each event on its own. */
static void no_event_ends_within_a_character(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	static const char *const wanted[] = {
		"{\"stdout\":\"YQ==\"}",     /* a */
		"{\"stdout\":\"4oKsYg==\"}", /* the euro sign, and b */
		"{\"stderr\":\"8J8=\"}",     /* what never became a character */
		"\"end\"",
	};

	(void)state;
	rig_start();
	client_open(&c, NULL);
	post(&c, "/process.Process/Connect", "", "{'process':{'pid':7}}");
	broker_allow(&s);
	say_started(&s);
	say(&frames, AGENT_STDOUT, "a\xe2");
	say(&frames, AGENT_STDERR, "\xf0\x9f");
	say(&frames, AGENT_STDOUT, "\x82");
	say(&frames, AGENT_STDOUT, "\254b");
	tell((struct process_msg){ .type = PROCESS_ENDED });
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);
	expect_in_stream(&c, "\"start\"");

	const uint8_t *at = c.body.data;

	for (size_t i = 0; i < ARRAY_LEN(wanted); i++) {
		at = memmem(at, c.body.data + c.body.len - at, wanted[i], strlen(wanted[i]));
		assert_non_null(at);
	}
	expect_frames(&s, "ATTACH(7,,1,0,0) PASSED(11,0) PASSED(15,0) PASSED(15,2) ");
}

/* Each byte that is not UTF-8 takes three in the gateway's memory. */

/* A string weighs 128 bytes, and each of its bytes one more, or three if it is not ASCII. */
static void list_is_weighed_as_it_is_held(void **state)
{
	cleanup_client struct client c = { 0 };
	size_t room = 128 * KIB - sizeof(struct process_info) - 3;

	(void)state;
	limits.reply_bytes = 64 * KIB;
	rig_start();
	client_open(&c, NULL);
	for (int past = 0; past < 2; past++) {
		cleanup_sandbox struct sandbox s = { 0 };
		cleanup_buf struct buf argv = TEST_BUF;

		put_text(&argv, "\xff");
		put_repeated(&argv, "a", room % 128 + past);
		for (size_t i = 0; i < room / 128; i++)
			buf_put_string(&argv, "");
		client_send(&c, "GET /v1/sandboxes/dev1/processes HTTP/1.1\r\n\r\n");
		broker_allow(&s);
		tell((struct process_msg){ PROCESS_INFO, .info.argv = buf_span(&argv) });
		say(&frames, AGENT_DONE, NULL);
		sandbox_say(&s, &frames);
		client_expect(&c, past ? 413 : 200,
			      past ? "{'message':'the list would take over 131072 bytes'}" : "{}");
	}
}

static void silent_agent_does_not_hold_a_request_past_its_timeout(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox start = { 0 }, exec = { 0 };

	(void)state;
	limits.overdue_ms = 1000;
	rig_start();
	client_open(&c, NULL);
	post(&c, "/process.Process/Start", "Connect-Timeout-Ms: 1\r\n", "{'process':{'cmd':'a'}}");
	broker_allow(&start);
	expect_in_stream(&c, "deadline_exceeded");
	expect_frames(&start, "START(a|,,,1,0,0x0) ");
	post(&c, "/v1/sandboxes/dev1/exec", "", "{'argv':['a'],'timeout_ms':1}");
	broker_allow(&exec);
	say_started(&exec);
	client_expect(&c, 502, "{'message':'the sandbox did not end the command at its timeout'}");
}

static void bad_deadline_is_refused(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	post(&c, "/process.Process/Start", "Connect-Timeout-Ms: -1\r\n", "{'process':{'cmd':'a'}}");
	expect_in_stream(&c, "Connect-Timeout-Ms must be a number");
}

static void execs_count_among_the_nodes_streams(void **state)
{
	cleanup_client struct client first = { 0 }, second = { 0 };
	cleanup_sandbox struct sandbox s = { 0 }, later = { 0 };

	(void)state;
	limits.streams = 1;
	rig_start();
	client_open(&first, NULL);
	client_open(&second, NULL);
	client_send(&first,
		    "GET /v1/sandboxes/dev1/processes/7/output?stderr_offset=2 HTTP/1.1\r\n\r\n");
	broker_allow(&s);
	say_started(&s);
	client_expect_line(&first, "{'type':'start','pid':7,'stdout_offset':10,'stderr_offset':0}");
	post(&second, "/v1/sandboxes/dev1/exec", "", "{'argv':['a'],'background':true}");
	client_expect(&second, 503, "{'code':'overloaded'}");
	client_close(&first);
	first = (struct client){ 0 };
	expect_frames(&s, "ATTACH(7,,0,0,2) ");
	post(&second, "/v1/sandboxes/dev1/exec", "", "{'argv':['a'],'background':true}");
	broker_allow(&later);
	say_started(&later);
	client_expect(&second, 200, "{'sandbox_id':'dev1','pid':7}");
}

static void damaged_replies_are_refused_or_well_formed(void **state)
{
	(void)state;
	for (int i = 0; i < 2000; i++) {
		tell((struct process_msg){ PROCESS_STARTED, .started = { 7, i & 1, { 1, 2 } } });
		say(&frames, AGENT_STDOUT, "\xe2\x82 and more than is kept");
		say(&frames, AGENT_STDERR, "e");
		say_denied(&frames, "a.test", 443, 1);
		say_denied(&frames, "", 0, 2);
		tell((struct process_msg){ PROCESS_ENDED,
					   .end = { 1, random_below(65), i & 2, i & 4 } });
		say_file(&frames, "f", 0600, span_text("x"));
		say(&frames, AGENT_DONE, NULL);
		tell((struct process_msg){ PROCESS_INFO,
					   .info = { .tag = "\xff",
						     .argv = span_of("a\0\xff", 4),
						     .env = span_of("\xff=1\0bare", 9) } });
		if (i >= 8)
			damage(&frames);
		check_process_reply(buf_span(&frames), 1 + random_below(40));
		frames.len = 0;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(agent_hears_what_was_passed_on_even_at_the_end),
		rig_test(no_event_ends_within_a_character),
		rig_test(list_is_weighed_as_it_is_held),
		rig_test(silent_agent_does_not_hold_a_request_past_its_timeout),
		rig_test(bad_deadline_is_refused),
		rig_test(execs_count_among_the_nodes_streams),
		cmocka_unit_test(damaged_replies_are_refused_or_well_formed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
