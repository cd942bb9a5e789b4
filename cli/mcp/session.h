/*
 * The server's sandboxes. The model knows them by names of its own, so it can reach no other, and each
 * is made from the order that the server was started with. They are leased: a server that dies leaves
 * them for at most SESSION_LEASE_MS.
 */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/mcp/client.h"
#include "cli/mcp/tools.h"
#include "lib/sandbox.h"

#define SESSION_BOXES_MAX 16
#define SESSION_CHECKPOINTS_MAX 32 /* of each */
#define SESSION_LEASE_MS SANDBOX_LIFE_DEFAULT_MS
#define SESSION_RENEW_MS (SESSION_LEASE_MS / 5)
/* A create or a command that takes longer to start is waiting, and ends if we hang up. */
#define SESSION_GRACE_MS 5000

struct box {
	char name[BOX_NAME_MAX + 1]; /* empty if this place is free */
	char id[SANDBOX_ID_SIZE];
	bool has_interpreter;
	const char *cwd;     /* NULL for the account's home */
	const char *shell;   /* NULL until it is needed */
	json_t *checkpoints; /* their ids, by the model's names */
};

struct session {
	const json_t *order; /* of a create */
	size_t output_bytes;
	int signals;
	struct mcp_client client;
	struct api api;	 /* for the current call */
	struct api side; /* for what cannot wait until that is over */
	uint64_t renew_ms;
	struct box boxes[SESSION_BOXES_MAX];
	struct box *used; /* by the current call, or NULL */
	/* How long a call that is given up still waits to hear what it has made, so as to remove that. */
	uint64_t grace_ms;
};

/* Serves until the client has gone, and then removes all that it made. */
void session_serve(struct session *s);

/* Whether nobody wants the current call's result any more. */
bool session_is_given_up(const struct session *s);
/* Waits for the reply to what s->api has sent, and hears the client meanwhile. -ECANCELED for that. */
int session_await(struct session *s, uint64_t wait_ms, struct error *err);
/* Sends a request whose reply is one document, and waits for that. It takes the body's reference. */
int session_ask(struct session *s, const char *method, const char *path, json_t *body,
		struct error *err);

/* The rest is in boxes.c. */

/* Or NULL. */
struct box *box_named(struct session *s, const char *name);
/* The one that the arguments name. The main one is made if need be. */
int box_for(struct session *s, const json_t *arguments, struct box **box, struct error *err);
/* One whose call is given up meanwhile is removed again. */
int box_make(struct session *s, const char *name, const json_t *order, struct box **box,
	     struct error *err);
/* Kills it, and removes its checkpoints. Its place is free whatever the result. */
int box_end(struct session *s, struct box *box, struct error *err);
/* Whatever the model has read in one sandbox, it may write into any: they all get its labels. */
int box_spread_labels(struct session *s, const struct box *box, struct error *err);
void boxes_renew(struct session *s);
