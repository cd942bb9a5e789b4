/* What each of the host's requests does. session.c decides when the next is taken, and sends its output. */
#pragma once

#include "guest/agent/session.h"

/* Each does the request, or begins it and sets the session's state. Returns 0 or a negative errno. */
int session_take_request(struct session *s, const struct agent_msg *m, struct error *err);
/* For a session that has frozen the guest. */
int session_take_frozen(struct session *s, const struct agent_msg *m, struct error *err);

/* Its own, or else the defaults. */
struct context *session_context(struct session *s);
/* Gives words to r, the result of putting something in a buffer. */
int session_queued(int r, struct error *err);
/* Queues DONE, unless r is a failure, which it returns. */
int session_answer(struct session *s, int r, struct error *err);
