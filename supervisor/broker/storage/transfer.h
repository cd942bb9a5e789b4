/*
 * A change whose bytes go between a gateway and the depot: an export, an import or an upload. The
 * gateway is answered at once, with a stream for those and a channel on which the outcome follows.
 */
#pragma once

#include "supervisor/broker/storage/change.h"

/* A change starts with this. */
struct transfer {
	struct change change;
	int stream;  /* the depot's end, by which it can be cut off */
	int outcome; /* a channel to the gateway */
};

/*
 * For a new one: makes the gateway's descriptors, which the caller closes, and records the operation.
 * Otherwise it has been refused, and has ended. The noun is for that refusal.
 */
bool transfer_open(struct broker *b, struct transfer *t, const char *noun,
		   struct channel_fds *theirs);
/* Answers the gateway. From here on a refusal goes to the outcome's channel. */
void transfer_hand_over(struct broker *b, struct transfer *t, const struct broker_msg *answer,
			const struct channel_fds *theirs);
/* Tells of its success, and ends it. */
void transfer_succeed(struct broker *b, struct transfer *t, const struct broker_msg *outcome);
/* Its release, unless it has one of its own, which must then call this. */
step_fn transfer_release;
