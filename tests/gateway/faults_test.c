/* Whole requests, while each of the gateway's allocations and calls on sockets fails in turn. */
#include "tests/support/faults.h"

#include <sys/stat.h>

#include "lib/msg/agent_files_msg.h"
#include "tests/gateway/exchange.h"
#include "tests/gateway/script.h"

#define OURS "/v1/sandboxes/dev1"
#define ENVD "E2b-Sandbox-Id: dev1\r\n"
#define LAST_CHUNK "\r\n0\r\n\r\n"

static struct buf frames = { .max = MIB };

/* What follows the head, without what varies: times, and the edges of chunks. It lasts as long as the reply. */
static const char *body_of(struct buf *reply)
{
	char *body = strstr((char *)reply->data, "\r\n\r\n"), *to = body;

	assert_non_null(body);
	for (const char *from = body; *from; from++) {
		if (*from == '\r')
			from += 1 + strspn(from + 2, "0123456789abcdef");
		else if (!strchr("0123456789.\n", *from))
			*to++ = *from;
	}
	*to = '\0';
	return body;
}

static bool is_whole(const struct buf *reply)
{
	const char *text = (const char *)reply->data, *body = strstr(text, "\r\n\r\n");
	const char *length = strcasestr(text, "Content-Length: ");

	if (body && length && length < body)
		return strtoul(strchr(length, ' '), NULL, 10) == strlen(body + 4);
	return body && strstr(body, LAST_CHUNK);
}

/* Lines may stop short of their result. */
static bool is_right(const char *body, const char *wanted)
{
	size_t len = strlen(body);

	return strncmp(body, wanted, len) == 0 &&
	       (!wanted[len] || strstr(wanted, "\"type\":\"start"));
}

/* The client gets the right answer, an error that is not its own fault, or one that is plainly cut. */
static void sweep(struct exchange e, int status)
{
	cleanup_buf struct buf good = BUF_INIT(MIB);

	if (exchange_play(&e, buf_span(&frames), false, &good) != status || !is_whole(&good))
		fail_msg("%s", good.data);

	const char *wanted = body_of(&good);

	SWEEP(FAULT_ANY) {
		cleanup_buf struct buf reply = BUF_INIT(MIB);
		int got = exchange_play(&e, buf_span(&frames), true, &reply);

		assert_true(fault_struck() || got == status);
		if (got == 0 || got >= 500 || got == 429 || !is_whole(&reply))
			continue;
		if (got != status || (!is_right(body_of(&reply), wanted) &&
				      !strstr((char *)reply.data, "\"type\":\"error\"")))
			fail_msg("after %s failed, %s gave %s", fault_struck(), e.target,
				 reply.data);
	}
}

static int forget_frames(void **state)
{
	(void)state;
	buf_done(&frames);
	return 0;
}

static void say_entry(void)
{
	const struct files_msg m = { FILES_ENTRY, .entry = { span_text("/d/f"), .mode = S_IFREG } };

	assert_int_equal(agent_put_family(&frames, AGENT_FILES, files_msg_fields, &m), 0);
}

static void say_ending(void)
{
	say(&frames, AGENT_STDOUT, "out");
	say(&frames, AGENT_STDERR, "err");
	say_exit(&frames, 0, 0);
}

static void run(void **state)
{
	(void)state;
	say_ending();
	say_file(&frames, "f", 0644, span_text("bytes"));
	say(&frames, AGENT_DONE, NULL);
	sweep(
		(struct exchange){
			"POST /v1/run", "",
			"{'argv':['a'],'env':{'A':'b'},'files':{'g':'x'},'collect':['f']}" },
		200);
}

static void run_by_lines(void **state)
{
	(void)state;
	say_ending();
	say(&frames, AGENT_DONE, NULL);
	sweep((struct exchange){ "POST /v1/run", "Accept: application/x-ndjson\r\n",
				 "{'code':'x','language':'sh'}" },
	      200);
}

static void create(void **state)
{
	(void)state;
	say(&frames, AGENT_DONE, NULL);
	sweep((struct exchange){ "POST /v1/sandboxes", "",
				 "{'metadata':{'a':'b'},'network':{'allow':['a.test']},"
				 "'policy':{'commands':{'allow':['ls']}}}" },
	      201);
}

static void upload(void **state)
{
	(void)state;
	say_entry();
	say(&frames, AGENT_DONE, NULL);
	sweep((struct exchange){ "POST /files",
				 ENVD "Content-Type: multipart/form-data; boundary=B\r\n",
				 "--B\r\nContent-Disposition: form-data; name=file; filename=f\r\n"
				 "\r\ntext\r\n--B--" },
	      200);
}

static void download(void **state)
{
	const struct files_msg m = { FILES_CONTENT, .content = { .size = 4, .length = 4 } };

	(void)state;
	assert_int_equal(agent_put_family(&frames, AGENT_FILES, files_msg_fields, &m), 0);
	say(&frames, AGENT_DATA, "text");
	say(&frames, AGENT_DONE, NULL);
	sweep((struct exchange){ "GET " OURS "/files?path=f", "", "" }, 200);
}

static void listing(void **state)
{
	(void)state;
	say_entry();
	say_entry();
	say(&frames, AGENT_DONE, NULL);
	sweep((struct exchange){ "GET " OURS "/files/list?path=d", "", "" }, 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(run, forget_frames),
		cmocka_unit_test_teardown(run_by_lines, forget_frames),
		cmocka_unit_test_teardown(create, forget_frames),
		cmocka_unit_test_teardown(upload, forget_frames),
		cmocka_unit_test_teardown(download, forget_frames),
		cmocka_unit_test_teardown(listing, forget_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
