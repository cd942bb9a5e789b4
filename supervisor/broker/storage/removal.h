/* Removing what is stored: by request, with its sandbox, or when its retention is over. */
#pragma once

#include "supervisor/broker/storage/change.h"

/*
 * Each hides the item at once, waits for the changes that need it, and tries until it has gone. An
 * asker, who is on record by then, is answered when that is durable, or at the first failure.
 */

/* For STORAGE_REMOVE of a save. */
void removal_ask(struct broker *b, const struct broker_msg *m);
/* For a TEMPLATE_REMOVE that has turned out to name this checkpoint. */
void removal_ask_template(struct broker *b, const struct broker_msg *m, const struct entry *e);
/* For nobody. */
void removal_start(struct broker *b, const char *tenant, const char *item);
/* The same for a storage request that has been permitted, which it answers. */
void removal_answer(struct broker *b, const struct broker_msg *m, const struct entry *e);
/* Ends and frees the sandbox, with its save and its changes. m is a USE_KILL, or NULL. */
void removal_kill(struct broker *b, struct sandbox *s, const struct broker_msg *m);
/* The same, for a paused one of which only the entry is known. */
void removal_kill_unreadable(struct broker *b, struct entry *e, const struct broker_msg *m);

/* Starts on the paused sandboxes that have expired, if any may have. */
void removal_tend(struct broker *b);
