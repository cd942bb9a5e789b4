/* The gateway's end of its channel to the broker: questions out, and each answer to its asker. */
#pragma once

#include <uv.h>

#include "lib/list.h"
#include "lib/msg/admin.h"
#include "lib/msg/broker_msg.h"
#include "lib/msg/channel.h"
#include "supervisor/gateway/problem.h"

/* The asker fills in the first group, and keeps it alive until a callback or ask_cancel(). */
struct ask {
	enum broker_msg_type type;
	const struct peer *peer;
	const char *template, *command; /* for BROKER_ASK_RUN */
	enum admin_action action;	/* for BROKER_ASK_ADMIN, as is the next */
	const char *detail;
	const struct sandbox_use *use;		/* for BROKER_ASK_USE */
	const struct sandbox_order *order;	/* for BROKER_ASK_CREATE */
	const struct secret_request *secret;	/* for BROKER_ASK_SECRET */
	const struct storage_request *storage;	/* for BROKER_ASK_STORAGE */
	const struct template_request *library; /* for BROKER_ASK_TEMPLATE */
	int recipe;				/* for its TEMPLATE_BUILD_START */
	const struct volume_mounts *mounts;	/* for a run or a create; or NULL */
	uint64_t create_id;			/* for BROKER_ASK_KEEP */
	const struct sandbox_filter *filter;	/* for BROKER_ASK_LIST */
	struct span wish;			/* for a run, a create or a use that has one */
	struct span policy, deed;		/* likewise, like the next */
	uint32_t labels;
	bool hasty;
	struct span body; /* for those that have one */
	/* The answer is of the type that the question calls for. Descriptors not taken are closed. */
	void (*answered)(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds);
	void (*refused)(struct ask *ask, const struct problem *problem);
	/* Unless NULL: it waits for an approver, and one of those two is still to come. */
	void (*held)(struct ask *ask, const struct broker_msg *notice);

	struct list node;
	uint64_t id; /* 0 unless it awaits an answer */
	uint64_t deadline_ms;
	bool sent;
};

void broker_link_init(uv_loop_t *loop);
void broker_link_done(void);
/* Takes over a channel in place of the last one, whose open questions are refused. */
void broker_link_replace(int fd, uint32_t number);

/* Returns 0, and exactly one callback follows later; or a negative errno, and none does. */
int ask_start(struct ask *ask, struct problem *problem);
/* Does nothing unless the ask awaits an answer. */
void ask_cancel(struct ask *ask);
/* Cancels a BROKER_ASK_CREATE or a STORAGE_PUSH that has been answered, by the id of its answer. */
void ask_retract(uint64_t id);

/* Queues a BROKER_OUTCOME, ahead of later questions. It waits for a broker that is starting. */
void broker_link_tell_outcome(const struct peer *peer, struct span body);

/* Sends a BROKER_TALLY now, or returns a negative errno. */
int broker_link_tell_tally(struct span body);

/* For a BROKER_REFUSAL, or any other message that is not the answer expected. */
void problem_of_refusal(struct problem *problem, const struct broker_msg *m);
