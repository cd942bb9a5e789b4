/* HTTP/1 between a guest and a server, in plain text. No request goes on before it has been judged. */
#pragma once

#include "supervisor/egress/request.h"
#include "supervisor/egress/turns.h"

enum dialog_stage {
	DIALOG_HEAD,	  /* reads a head */
	DIALOG_HELD,	  /* has one, and nothing of it has gone on */
	DIALOG_GATHERING, /* reads all of its body, to be held with it */
	DIALOG_SENDING,	  /* the head has gone, and the body follows */
	DIALOG_SKIPPING,  /* it was refused, and its body is dropped */
	DIALOG_DEAF,	  /* drops all, so that a guest that is still sending gets to read why */
};

struct dialog {
	struct passage *passage;
	struct side *guest, *server;
	/* The owner's to set. */
	bool secure;		   /* the server's side is TLS */
	bool server_is_due;	   /* but it is not verified yet */
	const struct error *fault; /* nor will it be: a request gets a 502 with this */

	enum dialog_stage stage;
	struct request request;
	struct buf body;
	bool gathered;
	bool approved; /* the request that is being sent */
	bool out_has_secret;
	struct turns turns;
};

void dialog_init(struct dialog *d, struct passage *passage, struct side *guest,
		 struct side *server);
void dialog_done(struct dialog *d);

/* Returns 1 if anything moved, 0, or a negative errno, as filter_advance() does. */
int dialog_advance(struct dialog *d);

bool dialog_still_allowed(const struct dialog *d, struct error *why);
size_t dialog_memory_bytes(const struct dialog *d);
