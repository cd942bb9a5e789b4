/* Questions that are not answered at once. */
#pragma once

#include "supervisor/broker/broker.h"

/* Less than the gateway waits. */
#define LATER_MAX_MS QUEUE_TIMEOUT_MAX_MS
#define LATER_MAX 4096
#define LATER_BYTES_MAX (16 * MIB)
#define ROOM_AGAIN_MS 20

/* Something that is held for a gateway's question, and that must hear if the asker goes. */
struct pending {
	struct list node;
	uint64_t id;
	char tenant[TENANT_NAME_MAX + 1];
	bool spared; /* by an erasure */
	/* It was cancelled, its gateway has gone, or its tenant is being erased. It is removed by then. */
	void (*cancelled)(struct broker *b, struct pending *p);
};

void pending_add(struct broker *b, struct pending *p, const struct broker_msg *m,
		 void (*cancelled)(struct broker *b, struct pending *p));
/* Both also take one that is all zero. */
void pending_remove(struct pending *p);
bool pending_is_open(const struct pending *p);

void pending_cancel(struct broker *b, uint64_t id);
void pending_drop_gateway(struct broker *b);

/*
 * Keeps a question that nothing has been done about, and returns true. It is then asked again
 * whenever b->stirred has been set. Returns false if it has waited too long, or too many wait; or
 * if what it waits for has failed, and only then changes *obstacle. The subject is a sandbox's id,
 * or "".
 */
bool later_ask(struct broker *b, const struct broker_msg *m, const char *subject,
	       struct refusal *obstacle);
/* Whether the question in hand has been asked before, and later_ask() would return false. */
bool later_is_over(const struct broker *b, struct refusal *obstacle);
/* Those that wait for the subject wait no more. */
void later_fail(struct broker *b, const char *subject, const struct refusal *failure);
bool later_awaits(const struct broker *b, const char *subject);
/* As for a question that has yet to be heard: together, the answers could overflow the channel. */
bool answer_has_room(struct broker *b, uint64_t id);
/* Asks them all again. Returns when the first of those that are left is overdue. */
uint64_t later_replay(struct broker *b);
