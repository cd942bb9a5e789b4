/* Listing and removing a node's named things, such as secrets and volumes. */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"

/* Sets *all to the array called key, from every page. The last page is then api's reply. */
int collection_read(struct api *api, const struct route *first, const char *key, int wait_ms,
		    json_t **all, struct error *err);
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

/* The route of one name, or of the collection for NULL. It exits after a mistake in either word. */
typedef struct route collection_route_fn(const char *name, const char *tenant);
/* The same as a whole command, whose only option is --tenant. missing is as for option_operand(). */
int collection_remove_command(int argc, char **argv, const char *missing,
			      collection_route_fn *route_to, struct error *err);
