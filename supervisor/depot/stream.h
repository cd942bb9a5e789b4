/* Whole reads and writes on a socket whose other end may stall, or drip to keep a thread for ever. */
#pragma once

#include "lib/cursor.h"

/* The least that the other end must move, on average, while we wait for it. */
#define STREAM_BYTES_PER_MS 4

struct stream {
	int fd;
	uint32_t stall_ms;
	uint64_t spent_us; /* in waiting, less what the bytes that moved have paid for */
};

/* Each returns 0, -EPIPE at the end, -ETIMEDOUT, or another negative errno. */
int stream_read(struct stream *s, void *data, size_t len);
int stream_write(struct stream *s, struct span bytes);
/* Waits for one of poll()'s events. */
int stream_await(struct stream *s, short event);

/* Such a code, in words that follow "the stream". */
const char *stream_fate(int code);
