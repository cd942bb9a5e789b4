/* What the parts of a journey share: journey.c, journey_ask.c and journey_send.c. */
#pragma once

#include "cli/api/reply.h"
#include "cli/fleet/journey.h"
#include "cli/fleet/whereabouts.h"

#define REMEMBER_MS (24ULL * 60 * 60 * 1000)

/* Kinds of whereabouts_key(), after those of enum thing. */
enum {
	KNOWN_BUILDER = 64, /* by the template's name */
	KNOWN_CREATE,	    /* by its Idempotency-Key */
	KNOWN_CONFIGURED,   /* a template of the nodes' own */
	KNOWN_NEWEST,	    /* plus the era */
};

/* Counts the requests that may have changed what a name stands for. */
extern uint64_t journey_era;

static inline uint64_t journey_key(const struct journey *j)
{
	return whereabouts_key(j->it.thing, j->it.name);
}

static inline struct node_set journey_everyone(const struct journey *j)
{
	return node_set_all(j->fleet, true);
}

static inline bool is_success(int status)
{
	return status >= HTTP_STATUS_OK && status < HTTP_STATUS_MULTIPLE_CHOICES;
}

/* In either API. */
static inline const char *heard_code(const struct heard *heard)
{
	const char *code = json_text(heard->body, "error_code");

	return code[0] ? code : json_text(heard->body, "code");
}

/* Each of these ends it. */
void journey_refuse(struct journey *j, int status, const char *code, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
void journey_answer(struct journey *j, int status, json_t *taken);
void journey_refuse_silence(struct journey *j);

void journey_note_silence(struct journey *j, size_t node, const struct heard *heard);
/* The best of the nodes, of which there is one at least. */
size_t journey_pick(const struct journey *j, struct node_set nodes);
/* The nodes that could hold the sandbox, going by its id and by what is known. All, for another thing. */
struct node_set journey_homes(const struct journey *j);

/* Begins a round of the questions that its way has. */
void journey_ask(struct journey *j, struct node_set nodes);
/* Sends it to the first of those, and as its way has it to the rest. */
void journey_go(struct journey *j, struct node_set candidates);
/* Looks for its thing on the nodes that have not been tried. */
void journey_search(struct journey *j);
/* No node that answered has the thing. */
void journey_end_search(struct journey *j);
