/*
 * Slots that write to a volume, other than living long-lived sandboxes. The broker holds such a
 * slot's lease, and gives each user a stand-in. So it learns when the last has gone, and can have the
 * guest write out what it holds before the slot ends.
 */
#pragma once

#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/broker.h"

#define TENURE_USERS_MAX 64
/* Writes tend to come in a row, and each new helper would take a slot. */
#define HELPER_LINGER_MS 1000

enum tenure_kind {
	TENURE_RUN,
	TENURE_HELPER, /* for STORAGE_WRITE */
	TENURE_PUSH,   /* its volume is a draft, so it ends without finishing */
	TENURE_KEPT,   /* a long-lived sandbox that is ending */
};

struct tenure {
	struct list node;
	enum tenure_kind kind;
	struct sandbox_record record; /* at least its id, tenant, template and mounts */
	int door;
	int lease; /* -1 for a kept one, like an empty place among the users */
	int users[TENURE_USERS_MAX];
	uint32_t user_count;
	bool wanted;	/* by another, so it takes no more users and does not linger */
	bool finishing; /* and its vmm has been told, unless this is unsent */
	bool unsent;
	uint64_t due_ms;
	uint64_t serial; /* of a kept one's slot */
	uint64_t ask_id; /* the kill to answer, or 0; or the push's */
	int draft;	 /* a push's, until its commit */
	uint64_t draft_bytes;
};

/* If this fails the broker is broken. */
void tenures_init(struct broker *b);
void tenures_done(struct broker *b);

/* Takes the slot's door, and puts a stand-in in the place of its lease. Or NULL, and why. */
struct tenure *tenure_begin(struct broker *b, enum tenure_kind kind, struct warm_slot *slot,
			    const struct sandbox_record *record, struct refusal *obstacle);
/* Whether it takes another user; and that one's lease, which the caller owns, or -1 and why. */
bool tenure_has_room(const struct tenure *t);
int tenure_join(struct broker *b, struct tenure *t, struct refusal *obstacle);

/*
 * Ends a kept sandbox's slot once its writable volumes are safe, and then answers the kill unless
 * that is 0. It takes the door. Returns false, having done nothing, if there is no need or no way.
 */
bool tenure_finish_kept(struct broker *b, struct sandbox *s, uint64_t kill_id);

/* The one that writes to the volume, or NULL. It lasts until the next of the calls below. */
struct tenure *tenures_find(const struct broker *b, const char *volume);
/* When b->volumes.epoll is readable, and before a decision that must not be stale. */
void tenures_hear(struct broker *b);
/* Returns when it is next due. */
uint64_t tenures_tend(struct broker *b);
