/* All that the broker knows, and passing each message to the part that answers it. */
#pragma once

#include "supervisor/broker/admin_streams.h"
#include "supervisor/broker/gateways.h"
#include "supervisor/broker/sandbox/sandboxes.h"
#include "supervisor/broker/sandbox/shelf.h"
#include "supervisor/broker/storage/catalog.h"
#include "supervisor/broker/template/posts.h"

struct requests {
	struct list list; /* oldest first */
	uint32_t count;	  /* at most QUEUE_MAX */
};

struct broker {
	int core_fd;
	struct gateways gateways;
	bool broken; /* a message was lost, so only a fresh start puts things right */
	struct audit *audit;
	struct vault *vault;	 /* NULL without a state disk */
	const char *secrets_dir; /* which also has the egress CA */
	int state_dir;		 /* that directory, as in state_file.h; or -1 */
	struct trust *trust;	 /* NULL until core has sent it; without its CAs */
	struct node_status node; /* as core last told it */
	uint64_t asked; /* tokens: the last question to core, and the last that it answered */
	uint64_t answered;
	struct plan *plan;     /* as core last told it, or NULL */
	struct buf plan_bytes; /* which it borrows */
	struct posts posts;
	struct list errands_over; /* as in errand.h */
	struct list shelf;
	struct requests runs; /* and creates */
	struct requests held; /* those that wait for something else before a slot */
	struct requests questions;
	struct admin_streams streams;
	struct list starting;	 /* sandboxes that have a slot, and are not kept yet */
	struct list sandboxes;	 /* the kept ones, as in sandboxes.h */
	uint64_t due_ms;	 /* no deadline in those two comes sooner */
	struct list paused;	 /* as in sandboxes.h; the catalog owns them */
	struct ration strangers; /* for the refusals of callers that are not holders */
	struct egress_ceiling ceiling;
	struct buf ceiling_bytes; /* which it borrows */
	struct {
		struct list list; /* as in links.h */
		int epoll;
		uint64_t due_ms; /* none needs a new order sooner */
	} links;
	struct catalog catalog;
	struct storage_rules rules;
	struct {
		int fd; /* -1 when there is none */
		struct list asks;
		uint32_t count;
		uint64_t last_id;
	} depot;
	struct {
		struct list claims, tenures; /* as in claims.h and tenures.h */
		int epoll;		     /* of the tenures */
		bool stirred;		     /* a claim that waits may now go on */
		uint64_t due_ms;	     /* or then */
	} volumes;
	struct {
		struct list list; /* as in change.h */
		uint32_t count;
		uint64_t last_token; /* of a revival */
	} changes;
	struct {
		struct list turns; /* as in revision.h */
		struct list warm;  /* as in warmth.c */
		bool has_waste;	   /* as in cache.h, like the next */
		uint64_t calm_ms;
		char token_key[TOKEN_SIZE]; /* signs uploads' tokens; empty until the first */
	} library;
	struct {
		struct list list, works;	    /* as in builds.h and works.h */
		struct change *foremen[BUILDS_MAX]; /* by place */
		int epoll;			    /* of their channels */
		uint64_t log_bytes;		    /* of the works that have ended */
		bool stirred;
		uint64_t due_ms;
	} builds;
	struct list standings, expected; /* as in standing.h, like the next */
	struct {
		bool adopting;	 /* core has yet to tell of all that the last broker left */
		bool bereft;	 /* a parent has lost its slot */
		uint64_t due_ms; /* no run's lifetime ends sooner */
	} lives;
	struct {
		struct list rates; /* as in fairness.c */
		bool freed;	   /* a request that waits for its share may have it now */
		uint64_t turn;	   /* of the request that the queue served last */
	} fairness;
	/* Each is as in the header of its name. */
	struct policies *policies;
	struct keys *keys;
	struct approvals *approvals;
	struct plans *plans;
	struct outputs *outputs;
	struct drain *drain;
	struct meters *meters;
	struct list allowances;	  /* as in allowance.h */
	struct requests outcomes; /* those that are awaited, as in outcomes.h */
	struct list pending;	  /* as in later.h, like the next */
	struct {
		struct list list;
		uint32_t count;
		size_t bytes;
		struct parked *replayed; /* the one that is being asked again */
	} later;
	/* Something has changed that a question or a change may have been waiting for. */
	bool stirred;
	uint64_t stored_due_ms; /* or none of those is due sooner */
};

void broker_init(struct broker *b, int core_fd, struct audit *audit);
void broker_done(struct broker *b);

/* Handles a question, as if the gateway had just asked it. */
void broker_answer(struct broker *b, const struct broker_msg *m);

/* Each handles one message, if one waits. */
void broker_hear_core(struct broker *b);
void broker_hear_gateway(struct broker *b, struct gateway_link *from);

/* Sees to overdue requests and sandboxes. Returns the milliseconds until it is next due, or -1. */
int broker_tend(struct broker *b);
