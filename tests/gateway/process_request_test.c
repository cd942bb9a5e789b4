#include "supervisor/gateway/conn/connect.h"
#include "tests/gateway/process_checks.h"
#include "tests/gateway/script.h"

#define PID "{'process':{'pid':9},"
#define BEGIN "{'start':{'process':{'tag':'t'}}}"

static const struct example {
	int method;
	const char *body; /* for a stream, "~" stands between messages */
	const char *outcome;
} good[] = {
	{ METHOD_START, "{'process':{'cmd':'a'}}", "START(a|,,,5,0,0x0) " },
	{ METHOD_START,
	  "{'process':{'cmd':'a','args':['','b'],'envs':{'A':'1'},'cwd':'~'},'tag':'t','stdin':false}",
	  "START(a||b|A=1|,~,t,5,1,0x0) " },
	{ METHOD_START, "{'process':{'cmd':'a','cwd':''},'tag':'','pty':{'size':{'cols':80}}}",
	  "START(a|,,,5,2,80x0) " },
	{ METHOD_CONNECT, "{'process':{'tag':'t'}}", "ATTACH(0,t,1,0,0) " },
	{ METHOD_LIST, "{}", "LIST " },
	{ METHOD_SEND_INPUT, PID "'input':{'stdin':'aGk='}}", "SELECT(9,) DATA(hi) SYNC " },
	{ METHOD_SEND_INPUT, PID "'input':{'pty':''}}", "SELECT(9,) SYNC " },
	{ METHOD_CLOSE_STDIN, "{'process':{'pid':9}}", "SELECT(9,) END SYNC " },
	{ METHOD_UPDATE, PID "'pty':{'size':{'cols':65535,'rows':2}}}",
	  "SELECT(9,) RESIZE(65535x2) SYNC " },
	{ METHOD_SEND_SIGNAL, PID "'signal':'SIGNAL_SIGTERM'}", "SELECT(9,) SIGNAL(15) SYNC " },
	{ METHOD_SEND_SIGNAL, PID "'signal':9}", "SELECT(9,) SIGNAL(9) SYNC " },
	{ METHOD_STREAM_INPUT, BEGIN "~{'keepalive':{}}~{'data':{'input':{'pty':'aGk='}}}",
	  "SELECT(0,t) DATA(hi) SYNC " },
	{ METHOD_V1_INPUT, "{'close':true,'resize':{'rows':1},'stdin':'a'}",
	  "SELECT(7,) DATA(a) RESIZE(0x1) END SYNC " },
	{ METHOD_V1_SIGNAL, "{'signal':64}", "SELECT(7,) SIGNAL(64) SYNC " },
	{ METHOD_EXEC, "{'argv':['a'],'env':{'A':'1'}}", "START(a|A=1|,,,60000,0,0x0,tied) END " },
	{ METHOD_EXEC, "{'argv':['a'],'background':true,'tag':'t'}", "START(a|,,t,0,0,0x0) " },
	{ METHOD_EXEC,
	  "{'argv':['a'],'timeout_ms':0,'terminal':{'cols':3,'rows':4}}\r\n{'signal':2}\n{'resize':{}}",
	  "START(a|,,,0,2,3x4,tied) SIGNAL(2) RESIZE(0x0) END " },
}, bad[] = {
	{ METHOD_START, "{}", "process must be an object" },
	{ METHOD_START, "{'process':{'cmd':''}}", "cmd must be" },
	{ METHOD_START, "{'process':{'cmd':'a','args':['\\u0000']}}", "args[0] must be" },
	{ METHOD_START, "{'process':{'cmd':'a','nice':1}}", "\"nice\"" },
	{ METHOD_START, "{'process':{'cmd':'a'},'pty':true}", "pty must be an object" },
	{ METHOD_CONNECT, "{'process':{}}", "either pid or tag" },
	{ METHOD_CONNECT, "{'process':{'pid':1,'tag':'t'}}", "either pid or tag" },
	{ METHOD_CONNECT, "{'process':{'pid':4294967296}}", "from 0 to 4294967295" },
	{ METHOD_SEND_INPUT, PID "'input':{}}", "either stdin or pty" },
	{ METHOD_SEND_INPUT, PID "'input':{'pty':'*'}}", "base64" },
	{ METHOD_UPDATE, PID "'pty':{'size':{'cols':65536}}}", "from 0 to 65535" },
	{ METHOD_SEND_SIGNAL, PID "'signal':'SIGNAL_UNSPECIFIED'}", "SIGNAL_SIGKILL or" },
	{ METHOD_STREAM_INPUT, "{'keepalive':{}}", "first message must be start" },
	{ METHOD_STREAM_INPUT, BEGIN "~" BEGIN, "and no other" },
	{ METHOD_V1_SIGNAL, "{}", "from 1 to 64" },
	{ METHOD_V1_INPUT, "{'signal':9}", "\"signal\"" },
	{ METHOD_EXEC, "{'argv':['a'],'template':'t'}", "\"template\"" },
	{ METHOD_EXEC, "{'argv':['a'],'background':true,'collect':[]}", "collect does not go" },
	{ METHOD_EXEC, "{'argv':['a'],'background':true}\n", "streaming input" },
};

static void put_body(struct buf *body, const struct example *e)
{
	const char *text = quoted(e->body);

	if (e->method != METHOD_STREAM_INPUT) {
		put_text(body, text);
		return;
	}
	for (size_t len; (len = strcspn(text, "~")) > 0; text += len + (text[len] == '~')) {
		buf_put(body, (uint8_t[]){ 0, 0, 0, 0, len }, CONNECT_HEAD_BYTES);
		buf_put(body, text, len);
	}
}

static void requests_become_frames(void **state)
{
	(void)state;
	for (const struct example *e = good; e < good + ARRAY_LEN(good); e++) {
		cleanup_buf struct buf body = TEST_BUF, trace = TEST_BUF;

		put_body(&body, e);
		trace_process_request(e->method, buf_span(&body), 1, &trace);
		assert_string_equal((char *)trace.data, e->outcome);
	}
}

static void refusals_name_their_cause(void **state)
{
	(void)state;
	for (const struct example *e = bad; e < bad + ARRAY_LEN(bad); e++) {
		cleanup_buf struct buf body = TEST_BUF, trace = TEST_BUF;

		put_body(&body, e);
		assert_int_not_equal(trace_process_request(e->method, buf_span(&body), 1, &trace),
				     NO_PROBLEM);
		assert_contains((char *)trace.data, e->outcome);
	}
}

static void damaged_requests_are_refused_or_well_formed(void **state)
{
	(void)state;
	for (int i = 0; i < 3000; i++) {
		const struct example *e = &good[random_below(ARRAY_LEN(good))];
		cleanup_buf struct buf body = TEST_BUF;

		put_body(&body, e);
		damage(&body);
		check_process_request(e->method, buf_span(&body), 1 + random_below(20));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_become_frames),
		cmocka_unit_test(refusals_name_their_cause),
		cmocka_unit_test(damaged_requests_are_refused_or_well_formed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
