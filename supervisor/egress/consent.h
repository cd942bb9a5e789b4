/*
 * Waiting for the broker's word on what the order allows only with it: that it is on record, that the
 * host's labels are the sandbox's, or that an approver has agreed.
 */
#pragma once

#include "lib/egress/link_msg.h"
#include "supervisor/egress/loop.h"

/* For the broker's first word, which then says whether to wait on. It outlasts a broker's restart. */
#define CONSENT_WAIT_MS 20000

/* For one look-up, connection or request. All zero has been given nothing. */
struct consent {
	bool recorded, approved, approved_with_both;
	uint32_t labels;
	bool refused; /* by the broker, which has recorded that */

	/* The rest is of the last question. */
	uint64_t id; /* 0 unless it is open */
	struct list node;
	struct task *task;
	bool sent;
	uint64_t until_ms;
	uint32_t asked_verdict, asked_labels;
	struct buf secrets;
	struct error why;
};

/* The target, with what the order says of it. */
struct link_question question_about(enum question_kind kind, const struct target *target,
				    const char *method, const char *path);
/* Whether it needs an approval that it has not been given. */
bool consent_lacks_approval(const struct consent *c, const struct link_question *q);

/*
 * Due whenever the task runs, with the question as it is by then. Returns 0 if it may go ahead,
 * -EINPROGRESS, -EACCES for a refusal, or -EIO if the broker says nothing.
 */
int consent_seek(struct consent *c, const struct link_question *q, struct task *task,
		 struct error *why);
/* Withdraws its question, and leaves it all zero. */
void consent_done(struct consent *c);

/* For LINK_ANSWER. */
void consents_hear(uint64_t id, const struct link_answer *answer);
/* For a new link: what was asked on the last one will not be answered. */
void consents_relink(void);
/* When the link may have room again. */
void consents_resend(void);
