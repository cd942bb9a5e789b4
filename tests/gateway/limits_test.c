/* The figures of docs/limits.md, written out, as a client meets them. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/msg/agent_files_msg.h"
#include "lib/msg/agent_process_msg.h"
#include "lib/policy/deed.h"
#include "supervisor/gateway/json/json_load.h"
#include "tests/gateway/process_checks.h"
#include "tests/gateway/proxy_reply_check.h"
#include "tests/gateway/stored_play.h"

#define SHORT_MS 200
#define SHORT_REPLY_BYTES (64 * KIB)
#define RUN "POST /v1/run HTTP/1.1"
#define BOX "/v1/sandboxes/dev1"
#define EXEC "POST " BOX "/exec HTTP/1.1"
#define MINT "POST /v1/keys HTTP/1.1"
#define PLAN "POST /v1/plans HTTP/1.1"
#define E2B_CREATE "POST /v2/sandboxes HTTP/1.1"
#define STORE "PUT /v1/secrets/a HTTP/1.1"
#define UPLOAD "POST /files?path=f HTTP/1.1\r\nE2b-Sandbox-Id: dev1\r\n"
#define FORM UPLOAD "Content-Type: multipart/form-data; boundary=B"
#define DISPOSITION "Content-Disposition: form-data; name="
#define FILE_PART "\r\n--B\r\n" DISPOSITION "file\r\n\r\n\r\n--B--"
#define LABEL_58 "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyzabcdef"

/*
 * Writes a pattern at its limit, or one past it. ' stands for ", and these for more:
 *
 *	<9*text>	the text 9 times, with its number in place of any @
 *	<9+text>	likewise, and once more if past
 *	<9=>		spaces, until all has 9 bytes, or 10
 *	<9^>, <9v>	the number 9; or 10, and 8
 */
static void expand_into(struct buf *out, const char *pattern, bool past)
{
	char number[32], *kind;

	for (const char *at = quoted(pattern); *at; at++) {
		if (*at != '<') {
			buf_put(out, at, 1);
			continue;
		}

		uint64_t count = strtoull(at + 1, &kind, 10);

		at = strchr(kind, '>');
		if (*kind != '*')
			count += *kind == 'v' ? -past : past;
		if (*kind == '=') {
			size_t len = count - out->len;

			assert_int_equal(buf_reserve(out, len), 0);
			memset(out->data + out->len, ' ', len);
			out->len += len;
		} else if (*kind == '^' || *kind == 'v') {
			buf_put(out, number, sprintf(number, "%llu", (unsigned long long)count));
		} else {
			const char *mark = memchr(kind, '@', at - kind);

			for (int i = 0; i < (int)count; i++) {
				buf_put(out, kind + 1, (mark ?: at) - kind - 1);
				if (!mark)
					continue;
				buf_put(out, number, sprintf(number, "%d", i));
				buf_put(out, mark + 1, at - mark - 1);
			}
		}
	}
}

static void request(struct client *c, const char *head, const char *body, bool past)
{
	cleanup_buf struct buf top = TEST_BUF, rest = TEST_BUF;
	char length[64];

	expand_into(&top, head, past);
	expand_into(&rest, body, past);
	sprintf(length, "\r\nContent-Length: %zu\r\n\r\n", rest.len);
	put_text(&top, length);
	/* A guest meets the same limits, and needs no handshake or cipher. */
	client_open_guest(c, "dev", "dev0");
	client_send_bytes(c, buf_span(&top));
	client_send_bytes(c, buf_span(&rest));
}

static void expect_reply(struct client *c, int status, const char *words)
{
	while (!c->complete)
		client_receive(c);
	if (c->status != status || !memmem(c->body.data, c->body.len, words, strlen(words)))
		fail_msg("wanted %d \"%s\", got %d %.*s", status, words, c->status,
			 (int)MIN(c->body.len, 300), c->body.data);
}

struct edge {
	const char *head, *body;
	int status; /* past it */
	const char *words;
};

/* At its limit, each reaches the broker as that question. Past it, none does. */
static void try_edges(enum broker_msg_type question, const struct edge *edges, size_t count)
{
	for (const struct edge *e = edges; e < edges + count; e++) {
		cleanup_client struct client at = { 0 }, past = { 0 };

		request(&at, e->head, e->body, false);
		if (!broker_has_news(RIG_WAIT_MS))
			expect_reply(&at, 0, e->words);
		broker_refuse(broker_expect(question)->id, REFUSED_FORBIDDEN);
		expect_reply(&at, 403, "no");
		request(&past, e->head, e->body, true);
		expect_reply(&past, e->status, e->words);
		assert_false(broker_has_news(0));
	}
}

#define EDGES(question, ...)                                      \
	try_edges(question, (const struct edge[]){ __VA_ARGS__ }, \
		  ARRAY_LEN(((const struct edge[]){ __VA_ARGS__ })))

static void runs(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_RUN, { RUN, "{'argv':['a'],'timeout_ms':<1v>}", 400, "timeout_ms" },
	      { RUN, "{'argv':['a'],'timeout_ms':<86400000^>}", 400, "86400000" },
	      { RUN, "{'argv':['a'],'files':{'f':{'text':'','mode':<4095^>}}}", 400, "mode" },
	      { RUN, "{'argv':['a'],'collect':[<8191*'" LABEL_58 "12345',>'<63+a>']}", 400,
		"524288" },
	      { RUN, "{'argv':['a'],'network':{'allow':[<511*'" LABEL_58 ".test',>'<58+a>.test']}}",
		400, "32 KiB" },
	      { RUN, "{'argv':['a'],'secrets':[{'name':'a','hosts':['a'],'value':'<16384+a>'}]}",
		400, "16384" });
}

static void sandboxes(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_CREATE,
	      { "POST /v1/sandboxes HTTP/1.1", "{'timeout_ms':<604800000^>}", 400, "604800000" },
	      { "POST /v1/sandboxes HTTP/1.1\r\nIdempotency-Key: <255+a>", "{}", 400, "255" },
	      { "POST /v1/sandboxes HTTP/1.1",
		"{'volumes':[{'name':'v','path':'/v'}<7+,{'name':'v','path':'/@'}>]}", 400, "8" },
	      { "POST /v1/sandboxes HTTP/1.1", "{'volumes':[{'name':'v','path':'/<254+a>'}]}", 400,
		"255" });
	EDGES(BROKER_ASK_LIST, { "GET /v1/sandboxes?limit=<1000^> HTTP/1.1", "", 400, "1000" });
	EDGES(BROKER_ASK_USE, { "GET " BOX "/logs?wait_ms=<50000^> HTTP/1.1", "", 400, "50000" });
	EDGES(BROKER_ASK_STORAGE, { "POST " BOX "/fork HTTP/1.1", "{'count':<64^>}", 400, "64" },
	      { "POST " BOX "/checkpoints HTTP/1.1", "{'name':'<63+a>'}", 400, "63" },
	      { "GET /v1/checkpoints?limit=<1000^> HTTP/1.1", "", 400, "1000" });
}

static void commands(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_USE, { EXEC, "{'argv':['a'],'tag':'<256+t>'}", 400, "256" },
	      { EXEC, "{'argv':['a'],'timeout_ms':<86400000^>}", 400, "86400000" },
	      { EXEC, "{'argv':['<524287*a>'],'env':{'A':'<524283*a>'},'collect':['<1+a>']}", 400,
		"1048576 bytes together" },
	      { "GET " BOX "/processes HTTP/1.1\r\nConnect-Timeout-Ms: <9999999999^>", "", 400,
		"9999999999" },
	      { "GET " BOX "/processes HTTP/1.1\r\nKeepalive-Ping-Interval: <86400^>", "", 400,
		"86400" },
	      { "POST " BOX "/processes/7/input HTTP/1.1", "{'stdin':'a'}<16777216=>", 413,
		"16777216" });
}

static void files(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_USE, { "GET " BOX "/files/stat?path=<4095+a> HTTP/1.1", "", 400, "4095" },
	      { UPLOAD "X-Metadata-<246+k>: v", "a", 400, "246" },
	      { FORM, "--B\r\n\r\n<1048576+a>" FILE_PART, 413, "1048576" },
	      { FORM, "--B\r\nA: <32759+a>\r\n\r\n" FILE_PART, 400, "32768" },
	      { FORM "<69+B>", "--<70+B>\r\n" DISPOSITION "file\r\n\r\n\r\n--<70+B>--", 400,
		"70 bytes" },
	      { FORM, "--B\r\n" DISPOSITION "<255+n>\r\n\r\n" FILE_PART, 400, "255" },
	      { FORM, "--B\r\n" DISPOSITION "file; filename=<4095+f>\r\n\r\n\r\n--B--", 400,
		"4095" });
}

static void templates(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_TEMPLATE,
	      { "POST /v1/builds HTTP/1.1", "{'name':'a','from':{'scratch':true}}<1048576=>", 413,
		"1048576" },
	      { "GET /v1/uploads/<128+a> HTTP/1.1", "", 400, "128" });
}

static void keys(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_KEY, { MINT, "{'ttl_ms':<1000v>}", 400, "1000" },
	      { MINT, "{'ttl_ms':<2592000000^>}", 400, "2592000000" },
	      { MINT, "{'name':'<128+a>'}", 400, "128" });
	EDGES(BROKER_ASK_PLAN, { PLAN, "{'steps':[{'template':'<255+a>'}]}", 400, "255" });
}

static void secrets(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_SECRET,
	      { STORE, "{'value':'v','ttl_ms':<315360000000^>}", 400, "315360000000" },
	      { STORE, "{'value':'v','metadata':{'k':''<31+,'@':''>}}", 400, "32 entries" },
	      { STORE,
		"{'value':'v','metadata':{'a':'<1023*v>','b':'<1023*v>','c':'<1023*v>','d':'<1023*v>',"
		"'e':'<1023*v>','f':'<1023*v>','g':'<1023*v>','h':'<1023+v>'}}",
		400, "8192" },
	      { "PUT /v1/secrets/<128+a> HTTP/1.1", "{'value':'v'}", 400, "128" },
	      { "GET /v1/secrets?limit=<100^> HTTP/1.1", "", 400, "100" });
}

static void approvals_and_audit(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_APPROVAL,
	      { "POST /v1/approvals/n1a/deny HTTP/1.1", "{'comment':'<256+a>'}", 400, "256" });
	EDGES(BROKER_ASK_AUDIT, { "GET /v1/audit?limit=<10000^> HTTP/1.1", "", 400, "10000" },
	      { "GET /v1/audit?wait_ms=<50000^> HTTP/1.1", "", 400, "50000" });
}

static enum problem_code load(const char *pattern)
{
	cleanup_buf struct buf text = TEST_BUF;
	struct problem problem = { .code = NO_PROBLEM };

	expand_into(&text, pattern, false);
	json_decref(json_load_object(buf_span(&text), "it", &problem));
	return problem.code;
}

static void json_depth_and_values(void **state)
{
	(void)state;
	assert_int_equal(load("{'a':<2047*[><2047*]>}"), NO_PROBLEM);
	assert_int_equal(load("{'a':<2048*[><2048*]>}"), PROBLEM_INVALID_JSON);
	assert_int_equal(load("{'a':[<249900*'',>1]}"), NO_PROBLEM);
	assert_int_equal(load("{'a':[<250000*'',>1]}"), PROBLEM_TOO_LARGE);
}

static void message_of_a_stream(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_buf struct buf body = TEST_BUF, trace = TEST_BUF;

		/* The frame's head has the length: 4 MiB. */
		buf_put(&body, (uint8_t[]){ 0, 0, 0x40, 0, past }, 5);
		expand_into(&body, "{'start':{'process':{'pid':1}}}<4194309=>", past);
		trace_process_request(METHOD_STREAM_INPUT, buf_span(&body), MIB, &trace);
		assert_contains((char *)trace.data, past ? "4194304" : "SELECT(1,)");
	}
}

static void reason_phrase(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_buf struct buf said = TEST_BUF;
		cleanup_outcome struct parsed o = { 0 };

		expand_into(&said, "HTTP/1.1 204 <63+a>\r\n\r\n", past);
		hear_reply(&o, ASKED_GET, buf_span(&said), 7);
		assert_int_equal(o.result, 0);
		assert_int_equal(strlen(o.reply.head.reason), 63);
	}
}

static void cell_that_can_be_shown(void **state)
{
	(void)state;
	rig_start();
	for (int past = 0; past < 2; past++) {
		cleanup_client struct client c = { 0 };

		request(&c, "POST " BOX "/ports/49999/execute HTTP/1.1",
			"{'code':'the code'}<15360=>", past);

		const struct broker_msg *m = broker_expect(BROKER_ASK_USE);

		assert_int_equal(
			m->deed.len > 0 && memmem(m->deed.data, m->deed.len, "the code", 8), !past);
		broker_refuse(m->id, REFUSED_FORBIDDEN);
		expect_reply(&c, 403, "no");
	}
}

/* Returns its length. */
static size_t expect_list(struct client *c, int status)
{
	expect_reply(c, status, status == 200 ? "[" : "over 65536 bytes");
	return c->body.len;
}

static void start_with_short_replies(void)
{
	assert_int_equal(limits.reply_bytes, 32 * MIB);
	limits.reply_bytes = SHORT_REPLY_BYTES;
	rig_start();
}

static size_t list_commands(size_t count, int status)
{
	static uint8_t word[16 * KIB];
	const struct process_msg info = { PROCESS_INFO, .info.argv = span_of(word, sizeof(word)) };
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf frames = TEST_BUF;

	memset(word, 'a', sizeof(word) - 1);
	request(&c, "GET " BOX "/processes HTTP/1.1", "", false);
	broker_allow(&s);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(process_msg_put(&frames, &info), 0);
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);
	return expect_list(&c, status);
}

static void record_fields(struct wire *w, void *record)
{
	sandbox_record_fields(w, record);
}

static size_t list_sandboxes(size_t count, int status)
{
	static uint8_t metadata[16 * KIB] = "k";
	struct sandbox_record record = { .id = "a", .metadata = span_of(metadata, 16 * KIB) };
	cleanup_client struct client c = { 0 };

	memset(metadata + 2, 'v', sizeof(metadata) - 3);
	request(&c, "GET /sandboxes HTTP/1.1", "", false);
	for (size_t left = count; left > 0;) {
		cleanup_buf struct buf page = TEST_BUF;

		for (int i = 0; i < 2 && left > 0; i++, left--)
			assert_int_equal(wire_encode(record_fields, &record, &page), 0);
		broker_send(&(struct broker_msg){ BROKER_PAGE, broker_expect(BROKER_ASK_LIST)->id,
						  .page = { buf_span(&page), left > 0 } });
	}
	return expect_list(&c, status);
}

static size_t list_files(size_t count, int status)
{
	static uint8_t path[4000];
	const struct files_msg m = { FILES_ENTRY,
				     .entry = { span_of(path, sizeof(path)), .mode = S_IFREG } };
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf frames = TEST_BUF;

	for (size_t i = 0; i < sizeof(path); i++)
		path[i] = i % 100 ? 'a' : '/';
	request(&c, "GET " BOX "/files/list?path=a HTTP/1.1", "", false);
	broker_allow(&s);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(agent_put_family(&frames, AGENT_FILES, files_msg_fields, &m), 0);
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);
	return expect_list(&c, status);
}

static void try_list(size_t (*list)(size_t count, int status))
{
	start_with_short_replies();

	size_t first = list(1, 200), each = list(2, 200) - first;
	size_t most = 1 + (SHORT_REPLY_BYTES - first) / each;

	list(most, 200);
	list(most + 1, 413);
}

static void list_of_commands(void **state)
{
	(void)state;
	try_list(list_commands);
}

static void list_of_sandboxes(void **state)
{
	(void)state;
	try_list(list_sandboxes);
}

static void list_of_files(void **state)
{
	(void)state;
	try_list(list_files);
}

static void waits_for_an_agent_and_for_storage(void **state)
{
	static const char *const stalled[][2] = {
		{ "POST " BOX "/processes/7/input HTTP/1.1", "{'stdin':'a'}" },
		{ "GET " BOX "/files?path=f HTTP/1.1", "" },
		{ "PUT " BOX "/files?path=f HTTP/1.1", "a" },
	};
	cleanup_client struct client saver = { 0 };

	(void)state;
	limits.agent_ms = SHORT_MS;
	rig_start();
	for (size_t i = 0; i < ARRAY_LEN(stalled); i++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		request(&c, stalled[i][0], stalled[i][1], false);
		broker_allow(&s);
		expect_reply(&c, 502, "no progress for 200 ms");
	}
	rig_stop(NULL);
	limits.storage_ms = SHORT_MS;
	rig_start();
	request(&saver, "POST " BOX "/checkpoints HTTP/1.1", "{}", false);
	broker_expect(BROKER_ASK_STORAGE);
	expect_reply(&saver, 503, "not_ready");
}

static void bodies(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_CREATE, { "POST /v1/sandboxes HTTP/1.1", "{}<2097152=>", 413, "2097152" });
	EDGES(BROKER_ASK_KEY, { MINT, "{}<524288=>", 413, "524288" });
	EDGES(BROKER_ASK_PLAN, { PLAN, "{'steps':[{'read':'/a'}]}<262144=>", 413, "262144" });
	EDGES(BROKER_ASK_POLICY,
	      { "POST /v1/policy/explain HTTP/1.1", "{'read':'/a'}<262144=>", 413, "262144" });
	EDGES(BROKER_ASK_SECRET, { STORE, "{'value':'v'}<196608=>", 413, "196608" });
	EDGES(BROKER_ASK_USE,
	      { "POST " BOX "/files/mkdir HTTP/1.1", "{'path':'a'}<65536=>", 413, "65536" },
	      { "POST " BOX "/timeout HTTP/1.1", "{'timeout_ms':1}<16384=>", 413, "16384" });
	EDGES(BROKER_ASK_STORAGE,
	      { "POST " BOX "/checkpoints HTTP/1.1", "{}<16384=>", 413, "16384" },
	      { "POST /v1/volumes HTTP/1.1", "{'name':'a'}<16384=>", 413, "16384" });
	EDGES(BROKER_ASK_TEMPLATE,
	      { "PATCH /v1/templates/a HTTP/1.1", "{'cpus':1}<16384=>", 413, "16384" });
	EDGES(BROKER_ASK_APPROVAL,
	      { "POST /v1/approvals/n1a/deny HTTP/1.1", "{}<16384=>", 413, "16384" });
}

static void fields_that_only_e2b_has(void **state)
{
	(void)state;
	rig_start();
	EDGES(BROKER_ASK_CREATE,
	      { E2B_CREATE, "{'network':{'dnsServers':['192.0.2.1'<9+,'192.0.2.1'>]}}", 400,
		"10 items" },
	      { E2B_CREATE, "{'network':{'rules':{'a':[]<1023+,'h@':[]>}}}", 400, "1024 hosts" },
	      { E2B_CREATE, "{'network':{'maskRequestHost':'<255+a>'}}", 400, "255" });
	EDGES(BROKER_ASK_USE,
	      { "GET /v2/sandboxes/dev1/logs?limit=<1000^> HTTP/1.1", "", 400, "1000" },
	      { "GET /v2/sandboxes/dev1/logs?search=<256+a> HTTP/1.1", "", 400, "256" });
}

static void forks_at_once(void **state)
{
	const char *head = "POST " BOX "/fork HTTP/1.1";
	cleanup_client struct client first = { 0 }, extra = { 0 }, next = { 0 };

	(void)state;
	rig_start();
	request(&first, head, "{}", false);

	uint64_t first_id = broker_expect_storage(STORAGE_CHECKPOINT)->id;

	/* A fork keeps its place after its client has left. */
	for (int i = 1; i < 256; i++) {
		cleanup_client struct client c = { 0 };

		request(&c, head, "{}", false);
		broker_expect_storage(STORAGE_CHECKPOINT);
	}
	request(&extra, head, "{}", false);
	expect_reply(&extra, 503, "256 forks");
	broker_refuse(first_id, REFUSED_FORBIDDEN);
	expect_reply(&first, 403, "no");
	request(&next, head, "{}", false);
	broker_expect_storage(STORAGE_CHECKPOINT);
}

/* Its client leaves at once, unless it is to be refused with those words. */
static void fork_as(int tenant, const char *refusal)
{
	cleanup_client struct client c = { 0 };
	char name[16];

	sprintf(name, "t%d", tenant);
	client_open_guest(&c, name, name);
	client_send(&c, "POST " BOX "/fork HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}");
	if (refusal)
		expect_reply(&c, 503, refusal);
	else
		broker_expect_storage(STORAGE_CHECKPOINT);
}

static void one_tenants_forks_leave_places_for_others(void **state)
{
	(void)state;
	rig_start();
	for (int i = 0; i < 256; i++)
		fork_as(0, NULL);
	fork_as(0, "256 forks");
	for (int i = 0; i < 8; i++)
		fork_as(1, NULL);
	fork_as(1, "may then have 8");
	for (int i = 256 + 8; i < 512; i++)
		fork_as(i, NULL);
	fork_as(2, "512 forks");
}

static void kernel_is_set_to_drop_a_silent_machine(void **state)
{
	(void)state;
	rig_start();

	int probing_s = rig_socket_option(IPPROTO_TCP, TCP_KEEPCNT) *
			rig_socket_option(IPPROTO_TCP, TCP_KEEPINTVL);

	assert_true(rig_socket_option(SOL_SOCKET, SO_KEEPALIVE));
	assert_int_equal(rig_socket_option(IPPROTO_TCP, TCP_KEEPIDLE) + probing_s, 60);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(runs),
		rig_test(sandboxes),
		rig_test(commands),
		rig_test(files),
		rig_test(templates),
		rig_test(keys),
		rig_test(secrets),
		rig_test(approvals_and_audit),
		cmocka_unit_test(json_depth_and_values),
		cmocka_unit_test(message_of_a_stream),
		cmocka_unit_test(reason_phrase),
		rig_test(cell_that_can_be_shown),
		rig_test(list_of_commands),
		rig_test(list_of_sandboxes),
		rig_test(list_of_files),
		rig_test(waits_for_an_agent_and_for_storage),
		rig_test(bodies),
		rig_test(fields_that_only_e2b_has),
		rig_test(forks_at_once),
		rig_test(one_tenants_forks_leave_places_for_others),
		rig_test(kernel_is_set_to_drop_a_silent_machine),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
