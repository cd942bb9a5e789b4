/*
 * The agent's end: standard input and output. Calls of tools are served one at a time, in order, and
 * all else is answered as soon as it is read.
 */
#pragma once

#include <poll.h>

#include "lib/text/json_bytes.h"

#define CLIENT_CALLS_MAX 64

struct mcp_client {
	struct buf input;
	size_t searched; /* of that, for a line's end */
	bool skipping;	 /* the rest of a line that is too long */
	bool ended;	 /* its input */
	bool gone;	 /* its output */
	json_t *waiting; /* calls */
	json_t *current; /* or NULL */
	bool cancelled;	 /* that one */
	uint32_t progress;
};

struct mcp_client client_new(void);
void client_done(struct mcp_client *c);

/* What to poll before client_hear(), which reads once. */
struct pollfd client_poll(const struct mcp_client *c);
void client_hear(struct mcp_client *c);

/* Makes the oldest call that waits the current one, and returns its params; or NULL. */
const json_t *client_next_call(struct mcp_client *c);
/* For the current call, if the client has asked to be told. */
void client_tell_progress(struct mcp_client *c, const char *message);
/* Takes the reference. A call that was cancelled gets no answer. */
void client_answer(struct mcp_client *c, json_t *result);
