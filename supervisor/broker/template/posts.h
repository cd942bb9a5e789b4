/*
 * The broker's side of core's table of enlisted templates. A post lasts while a request holds it or it
 * is kept warm, and a little longer. Running sandboxes need none.
 */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/msg/core_msg.h"

/* How long one that nobody wants stays: for the next request, or so that a client's retry finds it baked. */
#define POST_READY_MS 60000
#define POST_BAKING_MS 600000
/* A failure answers for so long. The next request after that has the template tried again. */
#define POST_FAILED_MS 30000

struct broker;
struct refusal;

struct post {
	struct enlistment order;   /* without a TRUST; its token is 0 until core is told */
	enum template_state state; /* TEMPLATE_UNUSED once it is dismissed, and out of the table */
	char problem[ERROR_SIZE];
	uint32_t holders;
	uint64_t since_ms; /* it failed, or else was last wanted */
	size_t len;
	uint8_t bytes[]; /* what two that are equal share */
};

struct posts {
	struct post *at[ENLISTED_MAX];
	uint64_t last_token;
	uint64_t due_ms; /* none leaves sooner */
	size_t trust_len;
	uint8_t trust[AGENT_TRUST_MAX + 64]; /* the frame that starts each setup */
};

/* Its index, token and warm count do not count, nor its party unless it is isolated. Returns NULL if there is none. */
struct post *posts_find(const struct broker *b, const struct enlistment *order);
/* Finds or makes one, which core does not know of before post_announce(). Or NULL, and why. */
struct post *posts_hold(struct broker *b, const struct enlistment *order, struct refusal *obstacle);
/* Takes NULL too, and leaves it. */
void post_release(struct broker *b, struct post **held);

/* Has core find or make its bake, unless it has been told to. With afresh, also after a failure. */
void post_announce(struct broker *b, struct post *post, bool afresh);
void post_set_warm(struct broker *b, struct post *post, uint32_t warm);
/* The queue must have none of its requests. Others that hold it find it TEMPLATE_UNUSED. */
void post_dismiss(struct broker *b, struct post *post);

/* The one that a CORE_OFFER or CORE_ENLISTED is of, or NULL if that has been dismissed since. */
struct post *posts_named(const struct broker *b, const struct core_msg *m);
void post_conclude(struct broker *b, struct post *post, const char *problem);
void posts_set_trust(struct broker *b, struct span frame);

/* Dismisses those whose time is up. Returns when to call again. */
uint64_t posts_tend(struct broker *b);
void posts_done(struct broker *b);

#define for_each_post(post, b)                                                                \
	for (struct post *const *at = (b)->posts.at; at < (b)->posts.at + ENLISTED_MAX; at++) \
		for (struct post *post = *at; post; post = NULL)
