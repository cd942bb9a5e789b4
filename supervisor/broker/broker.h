/* Answering the gateway's requests: at once from the shelf, or after a wait for core. */
#pragma once

#include "supervisor/broker/admin_streams.h"
#include "supervisor/broker/sandboxes.h"
#include "supervisor/broker/shelf.h"

struct request {
	struct list node;
	uint64_t id;
	struct peer peer;
	uint64_t token; /* for the node's status: the question that core must answer first */
	/* For a run or a create. */
	struct sandbox *sandbox; /* a create's, which the request owns until it has a slot */
	char template_name[TEMPLATE_NAME_SIZE];
	uint32_t template; /* its index, for as long as that has this name */
	char command[sizeof(((struct broker_msg *)0)->run.command)];
	uint64_t arrived_ms;
	uint64_t review_ms;
	struct wish *wish;
};

struct requests {
	struct list list; /* oldest first */
	uint32_t count;	  /* at most QUEUE_MAX */
};

struct broker {
	int core_fd;
	int gateway_fd; /* -1 when there is none */
	bool broken;	/* a message was lost, so only a fresh start puts things right */
	/* An answer may have been large: hear no more of the gateway until its channel has room. */
	bool await_room;
	struct audit *audit;
	struct vault *vault;	 /* NULL without a state disk */
	struct trust *trust;	 /* NULL until core has sent it; without its CAs */
	struct node_status node; /* as core last told it */
	uint64_t asked; /* tokens: the last question to core, and the last that it answered */
	uint64_t answered;
	struct list shelf;
	struct requests runs; /* and creates */
	struct requests questions;
	struct admin_streams streams;
	struct list starting;	 /* sandboxes that have a slot, and are not kept yet */
	struct list sandboxes;	 /* the kept ones, as in sandboxes.h */
	uint64_t due_ms;	 /* no deadline of either comes sooner */
	struct ration strangers; /* for the refusals of callers that are not holders */
	struct egress_ceiling ceiling;
	struct buf ceiling_bytes; /* which it borrows */
	struct {
		struct list list; /* as in links.h */
		int epoll;
		uint64_t due_ms; /* none needs a new order sooner */
	} links;
};

void broker_init(struct broker *b, int core_fd, struct audit *audit);
void broker_done(struct broker *b);

/* Each handles one message, if one waits. */
void broker_hear_core(struct broker *b);
void broker_hear_gateway(struct broker *b);

/* Sees to overdue requests and sandboxes. Returns the milliseconds until it is next due, or -1. */
int broker_tend(struct broker *b);
