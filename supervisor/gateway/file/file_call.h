/* What all calls about files have in common. */
#pragma once

#include "lib/msg/agent_files_msg.h"
#include "supervisor/gateway/call/call.h"

struct file_call {
	struct call call;
	struct files_msg question;
	struct buf signed_text;
	struct buf items; /* the text of a JSON array's, so far */
};

route_fn route_file_download, route_file_signer, route_file_upload, route_file_watch;

/* First of all. The question's type is the route's variant. */
struct files_ask *file_call_init(struct file_call *f);
/* A call_kind's done(), or part of one. */
void file_call_done(struct call *c);

/* These return 0, or a negative errno with the problem. */

/* Refuses any parameter but "user", "path" and these, which may be NULL; and takes the path. */
int file_call_v1_query(struct file_call *f, const char *first, const char *second,
		       struct problem *problem);
/* For E2B's /files: takes the path, if there is one, and the signature for "read" or "write". */
int file_call_envd_query(struct file_call *f, const char *operation, struct problem *problem);
/* A member that is a string or {"base64"}. One that is not required may be absent or empty. */
int file_call_path(const json_t *body, const char *name, bool required, char path[PATH_MAX],
		   struct problem *problem);
/* The request of WatchDir and of CreateWatcher. */
int file_watch_request(json_t *body, struct files_ask *ask, struct problem *problem);

/* Asks the broker, and queues the question for the agent. */
void file_call_ask(struct file_call *f);
/* Decodes a frame. If it is not of that type, the call ends and this returns false. */
bool file_call_hear(struct file_call *f, const struct agent_msg *m, enum files_msg_type type,
		    struct files_msg *answer);

/* The header lines that every good reply to this call has. */
const char *file_call_headers(const struct file_call *f);

/* Takes the reference. A long array is kept as text, which needs a fraction of the memory. */
void file_call_add_item(struct file_call *f, json_t *item);
/* Replies with the items between these two texts. */
void file_call_reply_items(struct file_call *f, const char *before, const char *after);
