/* Reading the query of a list of sandboxes, in both APIs. No I/O. */
#pragma once

#include "lib/sandbox.h"
#include "supervisor/gateway/problem.h"

#define LIST_LIMIT_DEFAULT 100
#define LIST_LIMIT_MAX 1000
#define PLACE_TEXT_SIZE (SANDBOX_ID_SIZE + 24)

enum list_api {
	LIST_V1,
	LIST_E2B_OLD, /* has no pages, and no paused sandboxes */
	LIST_E2B,
};

/*
 * The filter borrows its metadata from that buffer, whose bound is SANDBOX_METADATA_MAX. Returns 0,
 * or a negative errno with the problem.
 */
int list_query_read(enum list_api api, struct span query, struct sandbox_filter *filter,
		    struct buf *metadata, struct problem *problem);

/* What a client sends back to get the page after that place. */
void place_text(const struct sandbox_place *place, char text[PLACE_TEXT_SIZE]);
