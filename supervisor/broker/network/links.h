/* The channels to the egresses that run, each of which is kept supplied with its newest order. */
#pragma once

#include "supervisor/broker/broker.h"

struct link {
	struct list node;
	int fd;
	int ledger;	 /* -1 for a run */
	uint64_t serial; /* of its slot */
	char sandbox[SANDBOX_ID_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	struct standing *standing; /* held; NULL for a builder */
	struct wish *wish;
	bool full;	 /* a new order is made once the channel has room */
	uint64_t due_ms; /* or then */
	bool behind;	 /* it has not been sent its newest, so it gets no answers either */
	uint32_t events; /* that it is watched for */
	/* As in consents.h. */
	struct list consents;
	size_t consents_bytes;
	bool stirred; /* what one of them waits for may have come */
	bool awaits_labels, owes_answers;
	struct ration refusals;
	struct ration assumed; /* roles */
};

/* If this fails the broker is broken. */
void links_init(struct broker *b);
void links_done(struct broker *b);

/* For CORE_EGRESS. Takes the descriptors that it keeps. */
void links_add(struct broker *b, const struct core_msg *m, struct channel_fds *fds);
/* After a change to the tenant's secrets, or for NULL to anything else that orders are made of. */
void links_refresh(struct broker *b, const char *tenant);
/* After a change to any of the tenant's policies, or for NULL to the node's. */
void links_review(struct broker *b, const char *tenant);
/* Returns false if the slot has an egress, and its new order could not be sent yet. */
bool links_rewish(struct broker *b, uint64_t serial, struct wish *wish);
/* After a change to the slot's standing; and whether it has an egress that has yet to be sent that. */
void links_renew(struct broker *b, uint64_t serial);
bool links_are_behind(const struct broker *b, uint64_t serial);
/* After an answer to an approval for one of the sandbox's connections, or its timeout. */
void links_answered(struct broker *b, const char *sandbox);
/* Brings a running sandbox's sent_bytes up to date. */
void links_count_sent(const struct broker *b, struct sandbox *s);

/* When b->links.epoll is readable: handles one message from each of a few. */
void links_hear(struct broker *b);
/* Renews the orders and answers the questions that are due, and brings b->links.due_ms up to date. */
void links_tend(struct broker *b);
