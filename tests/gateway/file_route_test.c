/* Uploads, downloads and watches, against an agent that the test plays. */
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/msg/agent_files_msg.h"
#include "supervisor/gateway/conn/gzip.h"
#include "tests/gateway/rig.h"

#define ENVD " HTTP/1.1\r\nE2b-Sandbox-Id: dev1\r\n"
#define FORM "Content-Type: multipart/form-data; boundary=B\r\n"
#define PART(name) "--B\r\nContent-Disposition: form-data; name=file; filename=" name "\r\n\r\n"

static struct buf frames = { .max = GIB };

static void request(struct client *c, const char *head, struct span body)
{
	char length[64];

	snprintf(length, sizeof(length), "Content-Length: %zu\r\n\r\n", body.len);
	client_send(c, head);
	client_send(c, length);
	client_send_bytes(c, body);
}

static void say_files(const struct files_msg *m)
{
	assert_int_equal(agent_put_family(&frames, AGENT_FILES, files_msg_fields, m), 0);
}

/* How many bytes of a file come before its end, or -1 if the stream is closed first. */
static ssize_t take_file(struct sandbox *s)
{
	cleanup_buf struct buf in = BUF_INIT(AGENT_FRAME_MAX);
	struct agent_msg m = { .type = AGENT_FILES };
	ssize_t total = 0;

	while (m.type != AGENT_END) {
		int len = agent_take(buf_span(&in), &m);

		assert_true(len > 0 || comes_within(s->agent, POLLIN, RIG_WAIT_MS));
		if (len == 0 && buf_read(&in, s->agent, AGENT_DATA_MAX) <= 0)
			return -1;
		total += len > 0 && m.type == AGENT_DATA ? m.data.len : 0;
		buf_drop(&in, len);
	}
	return total;
}

static void store(struct sandbox *s)
{
	say_files(&(struct files_msg){ FILES_ENTRY,
				       .entry = { span_text("/d/f"), .mode = S_IFREG } });
	say(&frames, AGENT_DONE, NULL);
	sandbox_say(s, &frames);
	close_fd(&s->agent);
}

static void each_part_is_authorised_under_its_own_path(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox first = { 0 }, second = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "POST /files" ENVD FORM "Transfer-Encoding: chunked\r\n\r\n");
	client_send_chunk(&c, PART("one") "1\r\n--B");
	assert_string_equal(broker_allow(&first)->use.detail, "one");
	assert_int_equal(take_file(&first), 1);
	store(&first);
	assert_false(comes_within(c.fd, POLLRDHUP, 100));
	client_send_chunk(&c, &(PART("two") "22\r\n--B--")[3]);
	client_send(&c, "0\r\n\r\n");
	assert_string_equal(broker_allow(&second)->use.detail, "two");
	assert_int_equal(take_file(&second), 2);
	store(&second);
	while (!c.complete)
		client_receive(&c);
	assert_true(span_equal(buf_span(&c.body),
			       span_text(quoted("[{'name':'f','path':'/d/f','type':'file'},"
						"{'name':'f','path':'/d/f','type':'file'}]\n"))));
}

static void a_packed_file_ends_only_if_its_checksum_is_right(void **state)
{
	cleanup_buf struct buf packed = TEST_BUF;
	cleanup_free void *zeros = calloc(1, 8 * MIB);
	struct gzip gzip = { 0 };

	(void)state;
	assert_int_equal(gzip_pack(&gzip, span_of(zeros, 8 * MIB), true, &packed), 0);
	gzip_done(&gzip);
	/* Far less than the file, so it is never held unpacked. */
	limits.memory_bytes = limits.admit_bytes = 2 * MIB;
	rig_start();
	for (int bad = 0; bad < 2; bad++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		client_open(&c, NULL);
		packed.data[packed.len - 5] ^= bad;
		request(&c,
			"PUT /v1/sandboxes/dev1/files?path=f HTTP/1.1\r\nContent-Encoding: gzip\r\n",
			buf_span(&packed));
		broker_allow(&s);
		assert_int_equal(take_file(&s), bad ? -1 : (ssize_t)(8 * MIB));
		if (!bad)
			store(&s);
		client_expect(&c, bad ? 400 : 200,
			      bad ? "{'code':'invalid_request'}" : "{'name':'f'}");
	}
}

static void a_download_is_held_to_its_length(void **state)
{
	static const char *const contents[] = { "ab", "abc", NULL };

	(void)state;
	rig_start();
	for (size_t i = 0; i < ARRAY_LEN(contents); i++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		client_open(&c, NULL);
		client_send(
			&c,
			"GET /files?path=a%0D%0Ab&username=u&signature=v1_a+b HTTP/1.1\r\n\r\n");

		const struct sandbox_pass *pass = &broker_allow(&s)->use.pass;

		assert_string_equal(pass->signature, "v1_a+b");
		assert_true(span_equal(pass->signed_text, span_text("a\r\nb:read:u:")));
		say_files(&(struct files_msg){ FILES_CONTENT,
					       .content = { CONTENT_WHOLE, 2, 0, 2 } });
		say(&frames, contents[i] ? AGENT_DATA : AGENT_DONE, contents[i]);
		sandbox_say(&s, &frames);
		while (!c.complete)
			client_receive(&c);
		assert_int_equal(c.status, i == 0 ? 200 : 502);
		assert_true(i > 0 || span_equal(buf_span(&c.body), span_text("ab")));
	}
}

/* The agent never says that it is done, so whatever the gateway took, it would go on holding. */
static void an_answer_too_many_is_refused_at_once(void **state)
{
	(void)state;
	rig_start();
	for (int extra = 0; extra < 2; extra++) {
		cleanup_client struct client c = { 0 };
		cleanup_sandbox struct sandbox s = { 0 };

		client_open(&c, NULL);
		client_send(&c, "GET /v1/sandboxes/dev1/files/stat?path=f HTTP/1.1\r\n\r\n");
		broker_allow(&s);
		for (int i = 0; i <= extra; i++)
			say_files(
				&(struct files_msg){ FILES_ENTRY, .entry.path = span_text("/f") });
		if (!extra)
			say(&frames, AGENT_DONE, NULL);
		sandbox_say(&s, &frames);
		client_expect(&c, extra ? 502 : 200,
			      extra ? "{'code':'sandbox_failed'}" : "{'name':'f'}");
	}
}

static void bad_requests_are_refused_before_the_broker_is_asked(void **state)
{
	static const char *const cases[][3] = {
		{ "POST /files" ENVD, "x", "path is required" },
		{ "POST /files" ENVD FORM, "--B--", "no part named" },
		{ "POST /files" ENVD FORM, PART("\"\""), "no filename" },
		{ "POST /files?path=a" ENVD "Content-Encoding: br\r\n", "x",
		  "br is not supported" },
		{ "POST /filesystem.Filesystem/Remove" ENVD, "{}", "path is required" },
		{ "POST /filesystem.Filesystem/Stat" ENVD, "{\"depth\":1}", "unknown field" },
		{ "PUT /v1/sandboxes/dev1/files?path=a&mode=4096 HTTP/1.1\r\n", "",
		  "mode must be" },
		{ "PUT /v1/sandboxes/dev1/files?path=a&mode=0644 HTTP/1.1\r\n", "", "decimal" },
		{ "GET /v1/sandboxes/dev1/files/list?path=a%00 HTTP/1.1\r\n", "", "NUL" },
		{ "POST /v1/sandboxes/dev1/files/mkdir HTTP/1.1\r\n", "{\"path\":\"a\\u0000\"}",
		  "NUL" },
	};

	(void)state;
	rig_start();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		cleanup_client struct client c = { 0 };

		client_open(&c, NULL);
		request(&c, cases[i][0], span_text(cases[i][1]));

		json_t *reply = client_expect(&c, 400, "{}");

		assert_contains(json_string_value(json_object_get(reply, "message")), cases[i][2]);
	}
	assert_false(broker_has_news(0));
}

static void a_form_has_only_so_many_other_parts(void **state)
{
	(void)state;
	rig_start();
	for (int extra = 0; extra < 2; extra++) {
		cleanup_client struct client c = { 0 };
		cleanup_buf struct buf body = TEST_BUF;

		client_open(&c, NULL);
		put_repeated(&body, "--B\r\n\r\n\r\n", 64 + extra);
		put_text(&body, PART("f") "\r\n--B--");
		request(&c, "POST /files" ENVD FORM, buf_span(&body));
		if (extra)
			client_expect(&c, 413, "{'code':413}");
		else
			assert_string_equal(broker_expect(BROKER_ASK_USE)->use.detail, "f");
	}
}

static void a_watch_is_kept_alive_until_its_deadline(void **state)
{
	static const char *const words[] = {
		"{\"start\":{}}", "{\"filesystem\":{\"type\":\"EVENT_TYPE_WRITE\",\"name\":\"f\"}}",
		"{\"keepalive\":{}}", "deadline_exceeded"
	};
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	request(&c,
		"POST /filesystem.Filesystem/WatchDir" ENVD
		"Keepalive-Ping-Interval: 1\r\nConnect-Timeout-Ms: 4000\r\n",
		span_of("\0\0\0\0\2{}", 7));
	broker_allow(&s);
	say_files(&(struct files_msg){ .type = FILES_WATCHING });
	say_files(&(struct files_msg){ FILES_EVENT,
				       .event = { EVENT_WRITE, .name = span_text("f") } });
	sandbox_say(&s, &frames);
	while (!c.complete)
		client_receive(&c);
	for (size_t i = 0; i < ARRAY_LEN(words); i++)
		assert_non_null(memmem(c.body.data, c.body.len, words[i], strlen(words[i])));
}

static void a_form_has_only_so_many_files(void **state)
{
	(void)state;
	assert_int_equal(limits.form_files, 16384);
	limits.form_files = 3;
	rig_start();
	for (int extra = 0; extra < 2; extra++) {
		cleanup_client struct client c = { 0 };
		cleanup_buf struct buf body = TEST_BUF;

		client_open(&c, NULL);
		put_repeated(&body, PART("f") "1\r\n", 3 + extra);
		put_text(&body, "--B--");
		request(&c, "POST /files" ENVD FORM, buf_span(&body));
		for (int i = 0; i < 3; i++) {
			cleanup_sandbox struct sandbox s = { 0 };

			broker_allow(&s);
			assert_int_equal(take_file(&s), 1);
			store(&s);
		}
		if (extra)
			client_expect(
				&c, 413,
				"{'message':'the form has over 3 files, or over 64 other parts'}");
		else
			assert_int_equal(json_array_size(client_expect(&c, 200, "{}")), 3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(each_part_is_authorised_under_its_own_path),
		rig_test(a_packed_file_ends_only_if_its_checksum_is_right),
		rig_test(a_download_is_held_to_its_length),
		rig_test(an_answer_too_many_is_refused_at_once),
		rig_test(bad_requests_are_refused_before_the_broker_is_asked),
		rig_test(a_form_has_only_so_many_other_parts),
		rig_test(a_watch_is_kept_alive_until_its_deadline),
		rig_test(a_form_has_only_so_many_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
