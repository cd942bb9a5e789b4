/* A run or a create that has no slot yet: what it is made of, and admitting it. */
#pragma once

#include "supervisor/broker/policy/deeds.h"

struct errand;
struct request;

/* What a request brings along. It lives inside something of its maker's. */
struct cargo {
	/* Unless NULL: puts it in the slot, before the request is recorded. A failure ends the slot. */
	bool (*load)(struct broker *b, struct request *request, struct warm_slot *slot,
		     struct refusal *obstacle);
	/* Unless NULL: turns the operation of a run into the one that is to be recorded. */
	void (*describe)(const struct cargo *cargo, struct operation *op);
	/* Called once, when the request is freed: granted, refused or cancelled. */
	void (*drop)(struct broker *b, struct cargo *cargo);
};

struct request {
	struct list node;
	uint64_t id;
	struct peer peer;
	struct sandbox *sandbox; /* a create's, which the request owns until it has a slot */
	char reference[TEMPLATE_REF_SIZE];
	char template_name[TEMPLATE_NAME_SIZE];
	uint32_t template;     /* its index, for as long as that has this name or post */
	struct post *post;     /* held; NULL unless it is enlisted */
	struct errand *errand; /* unless NULL, no gateway has asked for it */
	bool aside;	       /* an errand's: core is not told of it for now */
	bool over_share;       /* nor of one that waits for room in a quota */
	bool hasty;	       /* it has other nodes to try, and so waits for no room */
	uint64_t turn;	       /* the queue is in this order, but for those */
	char command[sizeof(((struct broker_msg *)0)->run.command)];
	uint64_t arrived_ms;
	uint64_t review_ms;
	struct wish *wish;
	struct standing *standing;   /* held; NULL for an errand */
	struct volume_mounts mounts; /* they go into the answer, and into a create's record */
	struct leave leave;	     /* a client's run's */
	struct cargo *cargo;	     /* or NULL */
};

/* A run of the template, or for "" of the default one. */
struct request request_of(const struct broker *b, const struct broker_msg *m, const char *template);
struct operation request_operation(const struct request *request);
/*
 * Gives a run or a create its wish and its standing, and judges those. The source is the standing of
 * the checkpoint that it starts from, or NULL. Nothing is used up yet: admission_enter() is to follow.
 */
bool request_admit(struct broker *b, const struct broker_msg *m, struct request *request,
		   const struct template_status *size, const struct standing *source,
		   struct refusal *obstacle);
/* For one so admitted: judges a run's deed. Returns as deeds_clear(), and a create is always cleared. */
enum clearance request_clear(struct broker *b, const struct broker_msg *m, struct request *request,
			     struct refusal *obstacle);
/* Frees what it owns. */
void request_done(struct broker *b, struct request *request);
