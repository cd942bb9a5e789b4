/* One HTTP request to a metadata service or the like, whose answer is not trusted. */
#pragma once

#include <llhttp.h>
#include <stdbool.h>

#include "lib/buf.h"
#include "lib/error.h"

/* Of an answer, besides its body: the headers, and the framing of chunks. */
#define ANSWER_OVERHEAD_MAX (64 * 1024)

struct answer {
	int status;
	struct buf body;
	bool complete;
	llhttp_t parser;
	size_t bytes;
	int failure;
};

/* It must not move afterwards. */
void answer_init(struct answer *answer, size_t body_max);
void answer_done(struct answer *answer);
#define cleanup_answer __attribute__((cleanup(answer_done)))

/* No bytes means that the connection has closed. Returns 0, -EMSGSIZE, -EBADMSG or -ECONNRESET. */
int answer_feed(struct answer *answer, struct span bytes, struct error *err);

struct server {
	const char *address;
	uint16_t port;
};

/* Each of these blocks, and gives up with -ETIMEDOUT at a monotonic time. */

int http_await(int fd, short events, uint64_t deadline_ms);
/* Returns a socket that does not block, for the caller, or a negative errno. */
int http_connect(const struct server *server, uint64_t deadline_ms);
/* Sends the request and reads the whole answer. */
int http_converse(int fd, const char *request, uint64_t deadline_ms, struct answer *answer,
		  struct error *err);
/* Both of those, with a server on the machine's own link. */
int http_exchange(const struct server *server, const char *request, uint64_t deadline_ms,
		  struct answer *answer, struct error *err);
