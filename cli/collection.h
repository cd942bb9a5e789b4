/* Listing and removing a node's named things, such as secrets and volumes. */
#pragma once

#include "cli/route.h"
#include "lib/json_bytes.h"

/* Appends the array called key of every page to all. */
int collection_list(const struct route *first, const char *key, json_t *all, struct error *err);
/* Gives the caller the last page, with all of them in that array. */
int collection_fetch(const struct route *first, const char *key, json_t **reply, struct error *err);

/* Prints them as JSON; or if quiet, each one's member called key; or else as a table. */
void collection_show(const json_t *all, bool as_json, bool quiet, const char *key,
		     void (*print_table)(const json_t *all));

/*
 * Deletes each PATH/NAME, with the route's query. The names have been checked, and NULL follows the
 * last. It reports each failure and goes on. Returns the exit status, or an error.
 */
int collection_remove(const struct route *route, const char *const *names, struct error *err);
