/*
 * One page of a list, from a page of each node's. All nodes keep a list in the same order, and take
 * a place in that order as their cursor, so the fleet's cursor is a node's. The pages are not
 * trusted. No I/O happens here.
 */
#pragma once

#include "cli/fleet/fleet_file.h"
#include "lib/text/json_bytes.h"

#define LIST_CURSOR_SIZE 192

struct list_form;

/* NULL if a GET of that target is not of a list that each node has a part of. */
const struct list_form *list_form_of(const char *target);
/* What to ask each node, for the caller to free; NULL if memory runs out. */
char *list_question(const struct list_form *form, const char *target);

struct list_page {
	json_t *body; /* NULL for a node that gave none */
	bool more;
};

bool list_page_is_sound(const struct list_form *form, const json_t *body);

/*
 * pages has one for each node, and their items are changed. Returns the reply's body, or NULL if memory
 * runs out. next is for X-Next-Token, and empty unless the list has that and another page.
 */
json_t *list_merge(const struct list_form *form, const char *target, const struct fleet *fleet,
		   const struct list_page *pages, char next[LIST_CURSOR_SIZE]);
