/*
 * A drain: no new work is taken, and the sandboxes that run are paused until it ends. It lasts while
 * an operator has ordered it, and while core updates the node. The order and the list of those that
 * it has paused are on the state disk, so both outlast a reboot.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* Pauses or resumes in progress. */
#define DRAIN_AT_ONCE 16
#define DRAIN_LOOK_MS 200
#define DRAIN_AGAIN_MS 5000
/* After so many resumes have failed, the sandbox stays paused. */
#define DRAIN_RESUMES_MAX 12
/* Of the sandboxes that cannot be paused, so many are named. */
#define DRAIN_NAMED_MAX 50

void drain_init(struct broker *b);
/* Once b->state_dir is set. */
void drain_load(struct broker *b);
void drain_done(struct broker *b);

/* After each status of core's, which does not know of an operator's order. */
void drain_review(struct broker *b);
/* Returns when it is next due. */
uint64_t drain_tend(struct broker *b);
/* Fills in what the node's status says of it. */
void drain_describe(const struct broker *b, struct node_status *node);

/* For whatever is to get a slot. */
bool drain_admits(const struct broker *b, const struct standing *s, struct refusal *obstacle);
/* For any operation of a client's. While a system is on trial, nothing stored may change. */
bool drain_allows(const struct broker *b, const struct operation *op, struct refusal *obstacle);

/* Whether this paused one is to be resumed when the drain ends, or the node is on trial. */
bool drain_keeps(const struct broker *b, const struct sandbox *s);
/* How long it is to run once it has been resumed, or 0 if the drain did not pause it. */
uint64_t drain_life_ms(const struct broker *b, const struct sandbox *s);
/* Has one resumed that another node's drain has paused. */
void drain_adopt(struct broker *b, const struct sandbox *s, uint64_t life_ms);
/* Its owner wants it paused, so it stays so. */
void drain_forget(struct broker *b, const struct sandbox *s);

bool drain_serves(enum admin_action action);
/* For such an action, once it has been permitted. Writes the reply to the stream. */
void drain_serve(struct broker *b, const struct broker_msg *m, int stream);
