/* Whatever the log holds, a frame has its length and fields, and a request its headers. */
#include <assert.h>

#include "lib/text/json_bytes.h"
#include "supervisor/sts/syslog.h"
#include "supervisor/sts/webhook.h"

static size_t count_of(const char *text, const char *end, char c)
{
	size_t count = 0;

	while (text < end)
		count += *text++ == c;
	return count;
}

static void check(struct span record)
{
	const struct herald_order order = { "n", .server.authority = "a", .path = "/",
					    .key = span_text("k") };
	cleanup_buf struct buf frame = BUF_INIT(GIB), request = BUF_INIT(GIB);
	cleanup_json json_t *news = webhook_news(record, 0);
	char *message;

	assert(syslog_put_frame(&frame, "n", record) == 0);

	const char *start = (char *)frame.data, *end = start + frame.len;
	size_t len = strtoul(start, &message, 10);

	assert(message + 1 + len == end && count_of(start, end - record.len, ' ') == 8);
	if (!news)
		return;
	assert(webhook_put_request(&request, &order, news, 0) == 0);
	start = (char *)request.data;
	assert(count_of(start, start + request.len, '\n') == 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"{\"",
		"{\"outcome\":\"held\",\"expires\":\"2\",\"approval\":\"",
		"{\"outcome\":\"held\",\"expires\":\"2\",\"approval\":\"a\",\"time\":\"",
	};

	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		cleanup_buf struct buf text = BUF_INIT(size + KIB);

		buf_put(&text, starts[i], strlen(starts[i]));
		buf_put(&text, data, size);
		buf_put(&text, "\"}", 2);
		check(buf_span(&text));
	}
	return 0;
}
