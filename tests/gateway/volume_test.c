/* Volumes through the real gateway, against a broker and an agent that the test plays. */
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/gateway/rig.h"
#include "tests/gateway/volume_check.h"

#define volume_test(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define ENTRY(kind, ...) (&(struct volume_msg){ VOLUME_ENTRY, .entry = { kind, __VA_ARGS__ } })
#define FILE_LINE "{'type':'file','path':'f','size':2}\n"
#define END_LINE "{'type':'end','entries':1}\n"
#define STRANGER "Kiln-Caller: anonymous\r\nAuthorization: Bearer abc\r\n"

static const struct volume_mounts one_mount = { 1, { { "v", "/v", VOLUME_WRITABLE, "id1", 7 } } };
static struct client c;
static struct sandbox s;
static struct buf frames;
static struct volume_ask asked;

static int start(void **state)
{
	(void)state;
	rig_start();
	frames = TEST_BUF;
	return 0;
}

static int stop(void **state)
{
	int status = rig_stop(state);

	client_close(&c);
	sandbox_close(&s);
	buf_done(&frames);
	return status;
}

static void reconnect(void)
{
	client_close(&c);
	sandbox_close(&s);
	client_open(&c, NULL);
}

static void request(const char *line, const char *headers, const char *body)
{
	char text[1024];

	reconnect();
	snprintf(text, sizeof(text), "%s HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n%s", line,
		 headers, strlen(body), quoted(body));
	client_send(&c, text);
}

static const struct broker_msg *expect_storage(enum storage_action action)
{
	const struct broker_msg *m = broker_expect(BROKER_ASK_STORAGE);

	assert_int_equal(m->storage.action, action);
	assert_int_equal(m->storage.kind, ITEM_VOLUME);
	return m;
}

static const struct broker_msg *lend(enum storage_action action)
{
	const struct broker_msg *m = expect_storage(action);

	broker_send_with_stream(&(struct broker_msg){ BROKER_GRANT, m->id, .mounts = one_mount },
				&s);
	return m;
}

static void tell_stored(uint64_t id, bool more)
{
	struct stored stored = { ITEM_VOLUME, "id1", "v", "p1", .token = "abc", .generation = 8 };
	cleanup_buf struct buf page = TEST_BUF;

	assert_int_equal(wire_encode(stored_fields, &stored, &page), 0);
	broker_send(&(struct broker_msg){ BROKER_STORED, id, .page = { buf_span(&page), more } });
}

/* The types of what the agent is sent, as letters, up to one of that type or to the stream's end. */
static const char *agent_hears(enum agent_msg_type last)
{
	static const char letters[AGENT_MSG_TYPES] = {
		[AGENT_MOUNT] = 'M', [AGENT_VOLUME] = 'V', [AGENT_DATA] = 'D',	  [AGENT_END] = 'E',
		[AGENT_EXEC] = 'X',  [AGENT_KEEP] = 'K',   [AGENT_CONTEXT] = 'C',
	};
	static char story[64];
	struct volume_msg inner;
	struct agent_msg m;

	memset(story, 0, sizeof(story));
	for (char *at = story; at == story || at[-1] != letters[last];) {
		int len = agent_take(buf_span(&s.in), &m);

		assert_true(len > 0 || comes_within(s.agent, POLLIN, RIG_WAIT_MS));
		if (len == 0 && buf_read(&s.in, s.agent, MIB) <= 0)
			break;
		if (len == 0)
			continue;
		*at++ = letters[m.type];
		if (m.type == AGENT_VOLUME && wire_decode(volume_msg_fields, &inner, m.data) == 0 &&
		    inner.type < VOLUME_ENTRY)
			asked = inner.ask;
		buf_drop(&s.in, len);
	}
	return story;
}

static void say_volume(const struct volume_msg *m)
{
	assert_int_equal(agent_put_family(&frames, AGENT_VOLUME, volume_msg_fields, m), 0);
}

static void say_done(void)
{
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(&s, &frames);
}

static void expect_body(int status, const char *text)
{
	while (!c.complete)
		client_receive(&c);
	assert_int_equal(c.status, status);
	buf_put(&c.body, "", 1);
	assert_string_equal((const char *)c.body.data, quoted(text));
}

static void a_volume_is_made_shown_listed_and_removed_in_both_apis(void **state)
{
	const struct broker_msg *m;

	(void)state;
	request("POST /v1/volumes", "", "{'name':'v','size_bytes':134217729}");
	m = expect_storage(STORAGE_MAKE_VOLUME);
	assert_int_equal(m->storage.size_bytes, 129 * MIB);
	tell_stored(m->id, false);
	client_expect(&c, 201, "{'id':'id1','name':'v','generation':8,'token':'abc'}");
	request("GET /volumes/id1", "", "");
	tell_stored(expect_storage(STORAGE_SHOW)->id, false);
	expect_body(200, "{'volumeID':'id1','name':'v','token':'abc'}\n");
	request("GET /volumes", "", "");
	tell_stored(expect_storage(STORAGE_LIST)->id, true);
	tell_stored(expect_storage(STORAGE_LIST)->id, false);
	expect_body(200, "[{'volumeID':'id1','name':'v'},{'volumeID':'id1','name':'v'}]\n");
	request("DELETE /v1/volumes/v", "", "");
	tell_stored(expect_storage(STORAGE_REMOVE)->id, false);
	expect_body(204, "");
}

static void a_bad_request_never_reaches_the_broker(void **state)
{
	static const char *const cases[][3] = {
		{ "POST /v1/volumes", "{}", "name must be" },
		{ "POST /v1/volumes", "{'name':'v','size_bytes':1}", "134217728 to" },
		{ "POST /volumes", "{'name':'v','size_bytes':1}", "size_bytes" },
		{ "GET /v1/volumes/v/tree?contents=no", "", "true or false" },
		{ "PATCH /v1/volumes/v/tree?generation=0", "", "generation must be" },
		{ "GET /volumecontent/v/file", "", "path is required" },
		{ "PUT /volumecontent/v/file?path=a&mode=4096", "", "0 to 4095" },
		{ "PATCH /volumecontent/v/path?path=a", "{'uid':4294967295}", "uid must be" },
		{ "DELETE /volumecontent/v/path?path=a&force=true", "", "force" },
		{ "POST /v1/run", "{'volumes':{}}", "at most 8" },
		{ "POST /v1/run", "{'volumes':[1,1,1,1,1,1,1,1,1]}", "at most 8" },
		{ "POST /v1/run", "{'volumes':[{'name':'v','path':'v'}]}", "volumes[0].path" },
		{ "POST /v1/run", "{'volumes':[{'name':'v','path':'/.'}]}", "not be /" },
		{ "POST /v1/run", "{'volumes':[{'name':'v','path':'/a/../b'}]}", "no .." },
		{ "POST /v1/run", "{'volumes':[{'name':'v','path':'/v','mode':'rw'}]}", "layered" },
		{ "POST /sandboxes", "{'volumeMounts':[{'name':'v','path':'/v','mode':1}]}",
		  "mode" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		request(cases[i][0], "", cases[i][1]);

		const char *message =
			json_string_value(json_object_get(client_expect(&c, 400, "{}"), "message"));

		assert_contains(message, cases[i][2]);
	}
	request("PUT /volumecontent/v/file?path=a", "Content-Encoding: gzip\r\n", "x");
	client_expect(&c, 400, "{}");
	assert_false(broker_has_news(0));
}

static void mounts_go_first_in_a_run_and_in_a_create(void **state)
{
	const struct broker_msg *m;

	(void)state;
	request("POST /v1/run", "",
		"{'argv':['a'],'volumes':[{'name':'v','path':'/a//v/'},"
		"{'name':'w','path':'/a/vv','mode':'layered'}]}");
	m = broker_expect(BROKER_ASK_RUN);
	assert_string_equal(m->mounts.at[0].path, "/a/v");
	assert_int_equal(m->mounts.at[0].mode, VOLUME_WRITABLE);
	assert_int_equal(m->mounts.at[1].mode, VOLUME_LAYERED);
	broker_send_with_stream(&(struct broker_msg){ BROKER_GRANT, m->id, .mounts = m->mounts,
						      .variables = span_of("A=b", 4) },
				&s);
	assert_string_equal(agent_hears(AGENT_END), "MMCXE");
	sandbox_finish(&s, "hi");
	client_expect(&c, 200, "{'stdout':'hi'}");
	assert_false(sandbox_leased(&s));

	request("POST /v1/sandboxes", "", "{'volumes':[{'name':'v','path':'/v'}]}");
	m = broker_expect(BROKER_ASK_CREATE);
	broker_send_with_stream(&(struct broker_msg){ BROKER_SANDBOX, m->id, .mounts = m->mounts },
				&s);
	assert_string_equal(agent_hears(AGENT_KEEP), "MK");
	say_done();
	broker_send(&(struct broker_msg){ BROKER_SANDBOX, broker_expect(BROKER_ASK_KEEP)->id,
					  .sandbox.mounts = one_mount });
	client_expect(&c, 201,
		      "{'volumes':[{'name':'v','id':'id1','path':'/v','mode':'writable',"
		      "'generation':7}]}");
}

static void a_push_is_committed_only_after_its_end_and_the_agents_word(void **state)
{
	static const char *const unsound[] = { FILE_LINE "h", FILE_LINE "hi",
					       FILE_LINE "hi" END_LINE "x" };
	const struct broker_msg *m;

	(void)state;
	request("PATCH /v1/volumes/v/tree?generation=7", "", FILE_LINE "hi" END_LINE);
	m = lend(STORAGE_PUSH);

	uint64_t id = m->id;

	assert_int_equal(m->storage.generation, 7);
	assert_string_equal(agent_hears(AGENT_END), "MVVDE");
	assert_false(broker_has_news(50));
	say_done();
	m = expect_storage(STORAGE_COMMIT);
	assert_true(m->storage.push_id == id && sandbox_leased(&s));
	tell_stored(m->id, false);
	client_expect(&c, 200, "{'generation':8}");
	sandbox_expect_release(&s);

	/* The last round has no end, and an agent that says that it is done. */
	for (size_t i = 0; i <= ARRAY_LEN(unsound); i++) {
		reconnect();
		client_send(
			&c,
			"PATCH /v1/volumes/v/tree HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
		id = lend(STORAGE_PUSH)->id;
		assert_string_equal(agent_hears(AGENT_VOLUME), "MV");
		if (i < ARRAY_LEN(unsound)) {
			client_send_chunk(&c, unsound[i]);
			client_send(&c, "0\r\n\r\n");
		} else {
			say_done();
		}
		client_expect(&c, i < ARRAY_LEN(unsound) ? 400 : 502, "{}");
		assert_null(strchr(agent_hears(AGENT_END), 'E'));
		assert_int_equal(broker_expect(BROKER_CANCEL)->id, id);
		sandbox_expect_release(&s);
	}
}

static void start_pull(void)
{
	request("GET /v1/volumes/v/tree", "", "");
	lend(STORAGE_READ);
	assert_string_equal(agent_hears(AGENT_VOLUME), "MV");
	say_volume(ENTRY(TREE_FILE, 0600, 5, 2, .path = "f"));
}

static void a_pull_holds_the_agent_to_its_sizes_and_to_plain_paths(void **state)
{
	(void)state;
	start_pull();
	say(&frames, AGENT_DATA, "hi");
	say_done();
	expect_body(200, "{'path':'f','type':'file','mode':384,'mtime_ns':5,'size':2}\n"
			 "hi{'type':'end','entries':1,'generation':7}\n");
	for (int lie = 0; lie < 4; lie++) {
		start_pull();
		say(&frames, AGENT_DATA, lie == 0 ? "h" : lie == 1 ? "hi!" : "hi");
		if (lie >= 2)
			say_volume(ENTRY(lie == 2 ? TREE_REMOVED : TREE_DIRECTORY, .path = "x./b"));
		if (lie == 3)
			*(char *)memmem(frames.data, frames.len, "x./b", 4) = '.';
		say_done();
		client_expect(&c, 502, "{'code':'sandbox_failed'}");
	}
}

static void a_pull_that_fails_late_says_why_in_place_of_its_end(void **state)
{
	(void)state;
	start_pull();
	say(&frames, AGENT_DATA, "hi");
	for (int i = 0; i < 1500; i++)
		say_volume(ENTRY(TREE_DIRECTORY, .path = "d"));
	say_problem(&frames, AGENT_FAILED, "", "too deep");
	sandbox_say(&s, &frames);
	while (!c.complete)
		client_receive(&c);
	buf_drop(&c.body, c.body.len - 64);
	expect_body(200, "\n{'code':'invalid_request','message':'too deep','type':'error'}\n");
}

static void a_token_opens_only_the_contents_and_a_write_waits_for_the_sync(void **state)
{
	const struct volume_msg found = { VOLUME_FOUND,
					  .found = { span_text("/d/f"), .mode = S_IFREG | 0600,
						     .uid = 4000000000, .size = 2 } };
	const struct broker_msg *m;

	(void)state;
	request("GET /volumes/id1", STRANGER, "");
	client_expect(&c, 401, "{}");
	request("GET /v1/volumes/id1/tree", STRANGER, "");
	client_expect(&c, 401, "{}");
	request("PUT /volumecontent/id1/file?path=../d//./x/../f&mode=384&force=true", STRANGER,
		"hi");
	m = lend(STORAGE_WRITE);
	assert_int_equal(m->storage.caller, CALLER_ANONYMOUS);
	assert_string_equal(m->storage.token, "abc");
	assert_string_equal(m->storage.detail, "write /d/f");
	assert_string_equal(agent_hears(AGENT_END), "MVDE");
	assert_true(asked.force && asked.mode == 0600 && asked.uid == OWNER_UNSPECIFIED);
	say_volume(&found);
	sandbox_say(&s, &frames);
	assert_false(comes_within(c.fd, POLLIN, 100));
	say_done();
	client_expect(&c, 201, "{'name':'f','type':'file','mode':384,'uid':4000000000}");

	request("GET /volumecontent/id1/file?path=d/f", STRANGER, "");
	lend(STORAGE_READ);
	agent_hears(AGENT_VOLUME);
	say_volume(&found);
	say(&frames, AGENT_DATA, "hi");
	say_done();
	expect_body(200, "hi");
	request("GET /volumecontent/id1/dir?path=/", STRANGER, "");
	lend(STORAGE_READ);
	agent_hears(AGENT_VOLUME);
	say_done();
	expect_body(200, "[]\n");
}

static void any_request_is_refused_or_has_plain_paths(void **state)
{
	static const char *const samples[] = {
		"path=/a/./..//b%2f../c/..&uid=1&force=true",
		"generation=3&size_bytes=999999999",
		"{'name':'v','size_bytes':999999999}",
		"{'volumes':[{'name':'v','path':'/./a//.../.b/'},{'name':'w','path':'/b/.'}]}",
	};
	int accepted = 0;

	(void)state;
	for (size_t round = 0; round < 4000; round++) {
		cleanup_buf struct buf input = TEST_BUF;

		put_text(&input, quoted(samples[round % ARRAY_LEN(samples)]));
		assert_true(check_volume_request(buf_span(&input)) > 0);
		damage(&input);
		accepted += check_volume_request(buf_span(&input)) > 0;
	}
	assert_in_range(accepted, 40, 3000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		volume_test(a_volume_is_made_shown_listed_and_removed_in_both_apis),
		volume_test(a_bad_request_never_reaches_the_broker),
		volume_test(mounts_go_first_in_a_run_and_in_a_create),
		volume_test(a_push_is_committed_only_after_its_end_and_the_agents_word),
		volume_test(a_pull_holds_the_agent_to_its_sizes_and_to_plain_paths),
		volume_test(a_pull_that_fails_late_says_why_in_place_of_its_end),
		volume_test(a_token_opens_only_the_contents_and_a_write_waits_for_the_sync),
		cmocka_unit_test(any_request_is_refused_or_has_plain_paths),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
