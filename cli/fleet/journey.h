/*
 * One request's way through a fleet: which nodes to ask what, where to send it, and what to make of
 * their replies, which are not trusted. The tunnel and api.h each do as its step says, and tell it
 * what came of that. No I/O happens here.
 *
 * A request goes to a second node only if the first cannot have acted on it, unless it is one that
 * every node is to get.
 */
#pragma once

#include "cli/fleet/itinerary.h"
#include "cli/fleet/node_set.h"

/* The most of a request's body, or of its first line, that is worth giving to journey_read(). */
#define JOURNEY_BODY_MAX (1 * MIB)
#define JOURNEY_NAMES_SIZE (FLEET_NODES_MAX * (NODE_NAME_SIZE + 1))

enum journey_step {
	JOURNEY_READ,	/* give it the request's body */
	JOURNEY_SCOUT,	/* connect by the fleet's name, and note the node in whereabouts.h */
	JOURNEY_ASK,	/* ask its questions, in any order or all at once */
	JOURNEY_SEND,	/* send the request to the node */
	JOURNEY_RELAY,	/* that node's reply is the client's */
	JOURNEY_ANSWER, /* or this is */
};

/* It borrows from the journey, until the next call. */
struct question {
	size_t node;
	const char *method, *target;
	const char *token; /* for X-Access-Token, or NULL */
	const json_t *body;
};

struct heard {
	int status;	 /* 0 if there was no reply */
	json_t *body;	 /* or NULL */
	bool more;	 /* it has X-Next-Token */
	const char *why; /* for no reply */
	bool unread;	 /* likewise: the node cannot have acted */
};

struct finding {
	uint64_t created_ms, version;
};

struct journey {
	/* The caller sets these, which are borrowed, and all else to zero. */
	const struct fleet *fleet;
	const char *method, *target;
	const char *sandbox, *token;	 /* as for itinerary_of() */
	const char *idempotency_key;	 /* or NULL */
	const struct fleet_node *picked; /* for what it makes; or NULL */
	bool bulky;			 /* its body may be too long to be kept for a second node */
	bool spent;			 /* to be set once that has happened */

	enum journey_step step;
	uint32_t round; /* when it changes, answers to earlier questions are not wanted */
	/* For JOURNEY_SEND. */
	size_t node;
	bool hasty;	  /* it should ask not to be queued */
	char *new_target; /* in place of its own, unless NULL */
	/* For JOURNEY_ANSWER: a refusal to be worded if it has a code, and otherwise the body. */
	int status;
	const char *code;
	struct error why;
	json_t *body; /* NULL for none */
	char next[LIST_CURSOR_SIZE];
	/* With that or JOURNEY_RELAY: the nodes that might have had more to say, and why one did not. */
	struct node_set silent;
	struct error silence;

	/* The rest is its own. */
	struct itinerary it;
	uint64_t turn, era;
	struct node_set candidates, tried, full, answered, missed;
	struct node_set to_ask, awaited, asked_again, absent;
	bool scouted, searched, waited, is_last, has_volume;
	int rank; /* of the reply that is kept in status and body */
	char volume[THING_NAME_SIZE];
	char *question;
	json_t *parcel;
	struct finding *findings;
	struct list_page *pages;
};

void journey_begin(struct journey *j);
void journey_done(struct journey *j);

/* The body, or its first line; NULL if that is too long or is not JSON. */
void journey_read(struct journey *j, const json_t *body);
void journey_scouted(struct journey *j);

/* Returns false if there is no further question for now. Each must be followed by its answer. */
bool journey_question(struct journey *j, struct question *question);
void journey_hear(struct journey *j, size_t node, const struct heard *heard);

/* Whether journey_sent() needs the body of a reply with that status. */
bool journey_minds(const struct journey *j, int status);
/* Takes what came of sending the request. */
void journey_sent(struct journey *j, const struct heard *heard);

/* Their names, with ", " between them. */
const char *journey_names(const struct fleet *fleet, struct node_set nodes,
			  char text[JOURNEY_NAMES_SIZE]);
/* Has this process's builds, which name no template until their end, go to that node. */
void journey_build_on(size_t node);
