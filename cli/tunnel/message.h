/* Reads one HTTP/1 request or reply, by llhttp. Neither is trusted. No I/O happens here. */
#pragma once

#include <llhttp.h>

#include "lib/buf.h"
#include "lib/error.h"
#include "lib/util.h"

/* For a head, and for whatever stands between two pieces of a body. */
#define MESSAGE_HEAD_MAX (64 * KIB)

enum framing {
	FRAMING_NONE,
	FRAMING_LENGTH,
	FRAMING_CHUNKS,
	FRAMING_CLOSE,
};

struct message {
	llhttp_t parser;
	bool answers_head; /* the caller's: this is the reply to a HEAD */
	bool started, has_head, complete;
	size_t overhead;
	/* Once it has its head: */
	struct buf line;    /* a string: the target, or the reason */
	struct buf headers; /* strings: a name, its value, and so on */
	const char *method;
	int status;
	enum framing framing;
	bool has_length; /* also a reply with no body may state one */
	uint64_t length;
	bool legacy; /* HTTP/1.0 */
	bool keep_alive;
	struct buf body; /* without its framing. The caller drops what it has dealt with */
};

void message_init(struct message *m, llhttp_type_t type);
void message_done(struct message *m);
/* Makes it ready for the next one. */
void message_restart(struct message *m);

/*
 * Takes bytes from the front of in, up to the message's end. Returns 0; or -EBADMSG, or -EMSGSIZE
 * past MESSAGE_HEAD_MAX, after which it must be given no more.
 */
int message_parse(struct message *m, struct buf *in, struct error *err);

static inline const char *message_line(const struct message *m)
{
	return (const char *)m->line.data;
}

/* Takes the next header from a cursor over m->headers. */
bool message_next(struct cursor *headers, const char **name, const char **value);
/* The first value of that header, or NULL; and how many there are. */
const char *message_header(const struct message *m, const char *name);
size_t message_count(const struct message *m, const char *name);
/* Whether a header of that name lists the item, in any letter case. */
bool message_lists(const struct message *m, const char *name, const char *item);
