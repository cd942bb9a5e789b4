/*
 * The head of an HTTP/1 message, parsed. A request is sent on as this has it, and never as it came.
 * It may hold a secret: whatever memory these functions give up, they wipe.
 */
#pragma once

#include "lib/text/http_text.h"
#include "lib/util.h"

/* As it comes, and with credentials in it. */
#define HEAD_BYTES_MAX (64 * KIB)
#define HEAD_FILLED_MAX (2 * HEAD_BYTES_MAX)

struct head {
	const char *method; /* static text */
	struct buf target;  /* a string, as it was sent: still escaped, and with the query */
	/* Strings, as in lib/text/http_text.h. Values have no blanks at their ends. */
	struct buf headers;
	bool legacy; /* HTTP/1.0 */
	bool chunked;
	uint64_t length; /* of a body that is not chunked */
};

#define HEAD_INIT \
	((struct head){ .target = BUF_INIT(HEAD_BYTES_MAX), .headers = BUF_INIT(HEAD_FILLED_MAX) })

void head_done(struct head *h);

static inline const char *head_target(const struct head *h)
{
	return (const char *)h->target.data;
}

/* The target from its path on: that of an absolute one has no scheme and host, and may be empty. */
const char *head_path(const struct head *h);

/* Takes the next header from cursor_of(buf_span(&h->headers)). */
bool head_next(struct cursor *headers, const char **name, const char **value);
/* The first value of that header, or NULL; and how many there are. Values last until a change. */
const char *head_get(const struct head *h, const char *name);
size_t head_count(const struct head *h, const char *name);

/* Whether a server could take two names for one: CGI and its heirs see no punctuation in them. */
bool header_is_alike(const char *name, const char *other);
size_t head_count_alike(const struct head *h, const char *name);

/*
 * Leaves one header of that name, in the place and case of the first or else last, and none alike.
 * Returns 0, -EILSEQ if the value has a control character, or an error of buf_put().
 */
int head_set(struct head *h, const char *name, struct span value);
/* Those that are alike go too. */
void head_remove(struct head *h, const char *name);

/* Appends it as a request, growing out at most once and first. 0, or an error of buf_put(). */
int head_put(struct buf *out, const struct head *h);
/* Only its headers, and the empty line after them. */
int head_put_headers(struct buf *out, const struct head *h);
