/*
 * The node's own requests in the queue: for a bake, or for a builder's sandbox. They wait far longer than
 * a client's, so one for which the pool has no room stands aside, but for some seconds of each minute.
 */
#pragma once

#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/template/enlist.h"
#include "supervisor/broker/template/workshop.h"

#define ERRAND_MAX_MS (30 * 60 * 1000)
#define ERRAND_PERIOD_MS 60000
#define ERRAND_INSISTS_MS 5000

struct errand {
	struct list node;
	struct request *request; /* NULL once it is over, and only its owner has yet to hear */
	void *owner;
	enlist_fn *baked; /* one of these two is NULL */
	workshop_fn *granted;
	bool failed;
	struct refusal obstacle;
	struct channel_fds fds;
};

/* Takes the hold on the post, which may be NULL with the obstacle saying why. Returns NULL without memory. */
struct errand *errand_new(struct broker *b, const struct errand *model, const struct peer *peer,
			  const char *name, struct post *post, const struct refusal *obstacle);
void errand_cancel(struct broker *b, struct errand *e);

/* For the queue. The request is freed after either. With no obstacle, its template is baked. */
void errand_end(struct broker *b, struct errand *e, const struct refusal *obstacle);
void errand_grant(struct broker *b, struct errand *e, struct warm_slot *slot);

/* Tells the owners of those that are over. */
void errands_deliver(struct broker *b);
void errands_done(struct broker *b);
