/*
 * Between running and paused, a sandbox has both a slot and a save. Core's record of the slot names
 * the save from before it can exist until it has gone, so any broker can finish the job: the slot wins
 * if it lives on, and the save if it does not.
 */
#pragma once

#include "supervisor/broker/storage/change.h"

/* A vmm may have been told that its save is complete, and take so long to be seen to end. */
#define SETTLE_GRACE_MS 10000

/*
 * Has the change, which holds a running sandbox whose save is set, remove the one that loses, and wake
 * the guest if it sleeps. Then settled gets the sandbox, running, paused or NULL, and ends the change.
 */
void settle(struct broker *b, struct change *c,
	    void (*settled)(struct broker *b, struct change *c, const struct sandbox *s));
/* The same with a change of its own, for one that an earlier broker left. */
void settle_adopted(struct broker *b, struct sandbox *s);
/* After a list: for the running sandboxes that it has a save of. */
void settle_listed(struct broker *b);
/* Its slot has ended. Returns true if a save of it may stand, which its change will find out. */
bool settle_takes_loss(struct broker *b, const struct sandbox *s, const char *why);

/* Lets a revived guest run, and has it trust this node's egress CA if it is foreign. */
void settle_wake(const struct broker *b, struct sandbox *s);
