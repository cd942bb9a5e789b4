/* Runs and creates on their way to a slot: at once from the shelf, or after a wait for core. */
#pragma once

#include "supervisor/broker/sandbox/request.h"

/* For BROKER_ASK_RUN and BROKER_ASK_CREATE. */
void queue_ask_run(struct broker *b, const struct broker_msg *m);
void queue_ask_create(struct broker *b, const struct broker_msg *m);

/*
 * Keeps a request that must wait for something before it takes a slot, and takes all that the model
 * owns. Returns NULL if it was refused instead. It may be cancelled at any turn: see cargo.drop.
 */
struct request *queue_hold(struct broker *b, struct request *model);
/* Each frees a held one: to be granted or queued; with a refusal, on record; or with no answer. */
void queue_release(struct broker *b, struct request *held);
void queue_refuse(struct broker *b, struct request *held, const struct refusal *obstacle);
void queue_forget(struct broker *b, struct request *held);
/* The same, with a slot that core made for it, which this frees. Returns whether it was granted. */
bool queue_grant_revived(struct broker *b, struct request *held, struct warm_slot *slot);
/* Refuses all of the tenant's, held or queued. */
void queue_refuse_tenant(struct broker *b, const char *tenant, const struct refusal *obstacle);

/* As a client's, for an errand, whose request this sets unless it ends at once. */
void queue_add_errand(struct broker *b, struct request *model);
/* Frees one that is queued, with no answer. */
void queue_withdraw(struct broker *b, struct request *request);

/* Whether a request for it would get memory at once, after those that wait. */
bool queue_has_room_for(const struct broker *b, const struct template_status *t);

void queue_tell_core(struct broker *b);
/* After a CORE_OFFER, a CORE_STATUS and a CORE_TRUST. */
void queue_serve(struct broker *b, uint32_t template);
void queue_review(struct broker *b);
void queue_review_trust(struct broker *b);
/* Refuses those, held or queued, that admission_judge() no longer passes. */
void queue_review_standings(struct broker *b);
/* Sees to those that wait for room in a quota. Returns whether any has stopped waiting for it. */
bool queue_let_in(struct broker *b);
/* After its state has changed. */
void queue_review_post(struct broker *b, const struct post *post);

void queue_cancel(struct broker *b, uint64_t id);
void queue_drop_gateway(struct broker *b);
