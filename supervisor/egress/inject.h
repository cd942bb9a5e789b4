/* Puts credentials into a request that has been judged. This is where one is held back and signed. */
#pragma once

#include "supervisor/egress/filter.h"
#include "supervisor/egress/head.h"

/* The most that is held for INJECT_NEEDS_BODY. A longer body gets a 413. */
#define INJECT_BODY_MAX (24 * MIB)

enum injection {
	INJECT_NOTHING, /* it goes on as it is */
	INJECT_DONE,	/* it goes on, with a secret in it */
	INJECT_REFUSED, /* the guest gets a 403 with why */
	/* After these two the request is judged anew, and comes here again: */
	INJECT_WAITS,	   /* at each filter_advance() */
	INJECT_NEEDS_BODY, /* with all of its body, which is then sent with a Content-Length */
};

/*
 * secure: it will go over TLS to a verified server. body is NULL until it has been asked for. Only
 * INJECT_DONE changes the request.
 */
enum injection inject(struct passage *passage, struct head *request, bool secure,
		      const struct span *body, struct error *why);

/* Appends the names of those that inject() will put in. Returns 0, or -EACCES as it would refuse. */
int inject_foresee(const struct passage *passage, const struct head *request, bool secure,
		   struct buf *names, struct error *why);

/* Whether some request to the target could need a credential. */
bool inject_is_for(const struct passage *passage);
