/*
 * A long-lived sandbox's life, from its slot to its end. lib/msg/broker_msg.h has the steps of a
 * create.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* For the gateway to ask to keep one, which is longer than it waits for an agent. */
#define STARTING_MAX_MS (180 * 1000)

/* Answers a create that bears the key of an earlier one. Returns false if it does not. */
bool life_repeat(struct broker *b, const struct broker_msg *create);
/* Answers a create that is on record. Takes the sandbox, and the slot off the shelf. */
void life_begin(struct broker *b, struct sandbox *s, struct warm_slot *slot);
void life_keep(struct broker *b, const struct broker_msg *m);
/* Each ends the sandboxes that no client will hear of. */
void life_cancel(struct broker *b, uint64_t id);
void life_drop_gateway(struct broker *b);

/*
 * Has it end life_allowed_ms() from now, if the operation is permitted; for NULL, it already is. Otherwise
 * nothing has changed, and the gateway has been told why.
 */
bool life_set(struct broker *b, struct sandbox *s, uint64_t life_ms, uint64_t id,
	      const struct operation *op);
/* Frees one whose end is on record. Its slot ends once its writable volumes are safe. */
void life_end(struct broker *b, struct sandbox *s);
/* The same, after recording an end that nobody asked for. With no reason, its time has come. */
void life_end_unasked(struct broker *b, struct sandbox *s, const char *why);
/* Has core end a slot, whatever it serves. */
void life_end_slot(struct broker *b, uint64_t serial);
/* Ends the slot at once and frees it, when a save takes its place or its guest never ran. */
void life_drop(struct broker *b, struct sandbox *s);
/* Each has core keep its record as it now is; the second, with this as its save. */
bool life_store(struct broker *b, struct sandbox *s, struct refusal *obstacle);
bool life_note_save(struct broker *b, struct sandbox *s, const char *item,
		    struct refusal *obstacle);
/* As much of life_ms, from now, as its lifetime and its key allow. */
uint64_t life_allowed_ms(const struct broker *b, const struct sandbox *s, uint64_t life_ms);
/* After a change of policy: brings its end forward, if need be. */
void life_review(struct broker *b, struct sandbox *s);
/* Ends or pauses those whose time has come, and brings b->due_ms up to date. */
void life_tend(struct broker *b);

/* For CORE_KEPT, whose door it takes, and CORE_GONE. wish_fd is -1 if there is no wish. */
void life_adopt(struct broker *b, uint64_t serial, int record_fd, int door, int wish_fd);
void life_gone(struct broker *b, uint64_t serial, const char *why);

/* Answers with the whole record, tokens and all. */
void life_tell(struct broker *b, uint64_t id, const struct sandbox *s);
