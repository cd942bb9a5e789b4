/* Which of a fleet's nodes a request is for, as far as its method and path tell. No I/O happens here. */
#pragma once

#include <stdbool.h>

#include "cli/fleet/merged_list.h"

#define THING_NAME_SIZE 256

enum way {
	WAY_UNROUTED,	/* it is about a node itself, so the user must name one */
	WAY_ANY,	/* all nodes would say the same */
	WAY_ROOM,	/* it makes a sandbox */
	WAY_HOLDER,	/* the one node that has the thing */
	WAY_NEWEST,	/* of those that have something of that name, one with the newest */
	WAY_HOLDERS,	/* all of those */
	WAY_EVERY,	/* all nodes, and one that is missed is a failure */
	WAY_NEW_BUILD,	/* the first node that takes builds */
	WAY_BUILDER,	/* the node that was chosen for that */
	WAY_NEW_VOLUME, /* any, unless one has that name */
	WAY_MINT,	/* any, whose new key the rest are then given */
	WAY_LIST,
	WAY_HEALTH,
};

enum thing {
	THING_NONE,
	THING_SANDBOX,
	THING_TOKEN,	 /* a sandbox that only its access token names */
	THING_SIGNATURE, /* or only a signed URL */
	THING_VOLUME,
	THING_CHECKPOINT,
	THING_TEMPLATE,
	THING_BUILD,
	THING_UPLOAD, /* by its token */
	THING_APPROVAL,
	THING_SECRET, /* in E2B's API, where it may go by an id that only one node knows */
	THING_KEY,
	THING_ARCHIVE,
};

struct itinerary {
	enum way way;
	enum thing thing;
	char name[THING_NAME_SIZE]; /* the thing's, decoded; empty if it is in the body */
	const struct list_form *list;
	bool renews; /* it may change what a template's or checkpoint's name stands for */
};

/* sandbox and token are what the request's host or headers name, or NULL. */
struct itinerary itinerary_of(const char *method, const char *target, const char *sandbox,
			      const char *token);

/* Copies a thing's name, without E2B's "team/". Returns false if no thing could have it. */
bool itinerary_take_name(const char *text, char name[THING_NAME_SIZE]);
