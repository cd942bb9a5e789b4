/* HTTP/1.1 framing, with no I/O: requests in, by llhttp, and the bytes around a reply out. */
#pragma once

#include <llhttp.h>

#include "lib/text/ascii.h"
#include "lib/util.h"
#include "supervisor/gateway/problem.h"

/* For the request line and headers together, and for what stands between two chunks. */
#define HTTP_HEAD_MAX (32 * KIB)

/* What a Host header may be made of. */
#define HOST_CHARACTERS ALPHANUMERIC ".-_:[]"

#define HTTP_JSON "application/json"
#define HTTP_NDJSON "application/x-ndjson"
#define HTTP_CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

/* It lasts until the first byte of the next request is parsed. */
struct http_request {
	const char *method;
	struct span path;    /* without the query */
	struct span query;   /* without its "?", and not decoded */
	struct span headers; /* strings: a name, its value, and so on */
	uint64_t length;     /* of the body; 0 if it is chunked */
	bool has_body;
	bool keep_alive;
	bool legacy; /* HTTP/1.0, which has neither chunks nor interim replies */
};

/* What one call of http_parse() found, in this order. */
struct http_step {
	size_t used;
	bool head; /* the parser's request is now valid */
	struct span body;
	bool end;
};

struct http_parser {
	llhttp_t llhttp;
	struct http_request request;
	bool started; /* a request has begun and not ended */
	bool in_body;
	bool starved;	      /* there was no memory for the head */
	size_t framing_bytes; /* since the request's start, or the last byte of its body */
	struct buf text;
	struct http_step *step;
};

void http_parser_init(struct http_parser *p);
void http_parser_done(struct http_parser *p);

/*
 * Parses some of the bytes, at least one. It stops after a head and after an end, so that the
 * caller decides when to go on. Chunks are joined in place, and step->body points into data.
 * Returns 0, or a negative errno after which the parser is of no more use.
 */
int http_parse(struct http_parser *p, uint8_t *data, size_t len, struct http_step *step,
	       struct problem *problem);

/* The value of the first header of that name, or NULL. */
const char *http_header(const struct http_request *request, const char *name);
/* Whether a header of that name lists the item, whatever the letter case and parameters. */
bool http_lists(const struct http_request *request, const char *name, const char *item);

/* Whether the headers of the parser's message name no transfer coding, or only "chunked". */
bool http_plainly_coded(struct span headers, const llhttp_t *llhttp);

static inline bool http_status_has_body(int status)
{
	return status >= 200 && status != 204 && status != 304;
}

enum http_framing {
	HTTP_BY_LENGTH,
	HTTP_BY_CHUNKS,
	HTTP_BY_CLOSING
};

struct http_reply {
	int status;
	const char *reason;	/* or NULL for the usual one */
	const char *type;	/* or NULL */
	uint32_t retry_after_s; /* 0 for none */
	const char *allow;	/* or NULL */
	struct span headers;	/* more of them, as whole lines */
	bool has_length;	/* the body comes in pieces, and will have exactly this length */
	uint64_t length;
};

/* Each appends to out, and returns 0 or an error of buf_put(). */
int http_put_head(struct buf *out, const struct http_reply *reply, enum http_framing framing,
		  size_t length, bool keep_alive);
int http_put_body(struct buf *out, enum http_framing framing, struct span bytes, bool last);
