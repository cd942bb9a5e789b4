/* What the calls that reach a volume's contents share. The broker lends each a sandbox that has it. */
#pragma once

#include "lib/msg/agent_volume_msg.h"
#include "supervisor/gateway/storage/stored_call.h"

struct volume_call {
	struct stored_call stored;
	struct volume_msg question;
	int lease; /* -1 if the sandbox is a long-lived one */
	uint32_t progress_count;
	/* The reply, which leaves in large pieces however small its parts are. */
	struct http_reply head;
	struct buf out;
	bool replying;
};

/* The first two are /v1's. The variant of each is an enum volume_msg_type. */
route_fn route_volume_pull, route_volume_push, route_volume_content, route_volume_upload;

/* First of all. It takes the volume's name and token. Returns 0, or a negative errno with the problem. */
int volume_call_init(struct volume_call *v, struct problem *problem);
/* A call_kind's done(), or part of one. */
void volume_call_done(struct call *c);

/* Asks the broker. Frames may be queued from here on, and follow the question. */
void volume_call_ask(struct volume_call *v);
/* A call_kind's granted(), or part of one. */
void volume_call_granted(struct call *c, const struct broker_msg *answer, struct channel_fds *fds);

/* Decodes a frame. If it is not of that type, the call ends and this returns false. */
bool volume_call_hear(struct volume_call *v, const struct agent_msg *m, enum volume_msg_type type,
		      struct volume_msg *answer);
/* For any other frame than DONE, where the agent may be removing a large tree. */
void volume_call_hear_progress(struct volume_call *v, const struct agent_msg *m);
/* For the frames of a file, of which *left bytes are still to come. Puts them into out. */
void volume_call_hear_bytes(struct volume_call *v, const struct agent_msg *m, uint64_t *left);

/* After a put into out, with its result. Sends out once it is large enough, or if this is the last. */
void volume_call_send(struct volume_call *v, int result, bool last);
