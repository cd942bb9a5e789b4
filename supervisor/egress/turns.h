/*
 * The way back from a server of HTTP/1. Its replies pass unchanged and at once, and our own answers
 * are put between them, each in the turn of its request.
 */
#pragma once

#include "supervisor/egress/filter.h"
#include "supervisor/egress/head.h"
#include "supervisor/egress/reply.h"

#define TURNS_MAX 32

struct turn;

struct turns {
	struct turn *queue[TURNS_MAX];
	size_t count, bytes;
	struct reply reply;
	bool upgraded; /* the server has taken up an offer: no HTTP follows, either way */
	bool finished; /* we have given an answer after which the connection closes */
	/* There is no telling where a reply ends. The rest passes, with no answer of ours in it. */
	bool lost;
	bool owes; /* it is lost, with an answer of ours or an offer's outcome: no request follows */
};

void turns_init(struct turns *t);
void turns_done(struct turns *t);

/* Whether the next request has to wait for replies to earlier ones. */
bool turns_are_full(const struct turns *t);

/* Each takes the next turn, and returns 0 or -ENOMEM. */
int turns_expect(struct turns *t, const struct head *request, bool approved);
/* The text is the whole of an answer. */
int turns_answer(struct turns *t, struct span text, bool last);

/* Returns 1 if anything moved, 0, or -ENOMEM. */
int turns_advance(struct turns *t, struct side *server, struct side *guest);

bool turn_needs_approval(const struct passage *passage, const char *method, const char *path);
/* For a request that has gone, and so cannot wait for an approval that it has come to need. */
bool turn_still_allowed(const struct passage *passage, const char *method, const char *path,
			bool approved, struct error *why);
/* Whether each request whose reply is still to come, or was an upgrade, is allowed. */
bool turns_still_allowed(const struct turns *t, const struct passage *passage, struct error *why);
