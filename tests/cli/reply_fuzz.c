/* A node's reply: as it stands, and as the body of a streamed run. No file is asked for. */
#include <assert.h>
#include <fcntl.h>

#include "cli/sandbox/run_events.h"
#include "lib/util.h"

static void feed(const char *head, struct span rest, bool captures)
{
	cleanup_close int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	struct run_events events = { .stdout_fd = nowhere,
				     .stderr_fd = nowhere,
				     .captures = captures,
				     .captured = { BUF_INIT(KIB), BUF_INIT(KIB) } };
	struct span pieces[] = { span_text(head), rest, {} };
	struct reply reply;
	struct error err;
	int r = get_init(&events.get, -1);

	reply_init(&reply, run_event, &events);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(pieces); i++)
		r = reply_feed(&reply, pieces[i], &err);
	assert(r < 0 || reply.complete);
	assert(events.status >= 0 && events.status <= 255);
	reply_done(&reply);
	run_events_done(&events);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	feed("HTTP/1.1 ", span_of(data, size), false);
	feed("HTTP/1.1 200 OK\r\n\r\n{\"type\":\"", span_of(data, size), true);
	feed("HTTP/1.1 200 OK\r\n\r\n{\"type\":\"", span_of(data, size), false);
	return 0;
}
