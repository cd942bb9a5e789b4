/* The paths and queries of requests about sandboxes. */
#pragma once

#include <stdbool.h>

#include "lib/node.h"
#include "lib/text/json_bytes.h"
#include "lib/util.h"

#define ROUTE_SANDBOXES "/v1/sandboxes"
#define ROUTE_CHECKPOINTS "/v1/checkpoints"
#define ROUTE_VOLUMES "/v1/volumes"
#define ROUTE_TEMPLATES "/v1/templates"
#define ROUTE_BUILDS "/v1/builds"
#define ROUTE_UPLOADS "/v1/uploads"
/* Holds any file's path with each byte escaped, and fits in a request's head. */
#define ROUTE_SIZE (28 * KIB)

struct route {
	char text[ROUTE_SIZE];
};

/* Whether it has the form of a sandbox's id, and so can stand in a path as it is. */
bool route_is_id(struct span text);

/* Copies the "id" of what the node says of a sandbox, if it has that form. */
int route_take_id(const json_t *sandbox, char id[SANDBOX_ID_SIZE], struct error *err);

/* The sandbox's own path, and rest. */
struct route route_of(const char *id, const char *rest);

/* The same in any collection, for a name of at most NAME_MAX bytes. */
struct route route_named(const char *collection, const char *name, const char *rest);

/* Adds a parameter, unless value is NULL. Returns 0, or -EMSGSIZE or -ENOMEM with no change. */
int route_add(struct route *route, const char *name, const char *value);

/* What follows a target's "?". */
struct span route_query(const char *target);
/* Decodes its first parameter of that name into value, and returns that. Empty if there is none that fits. */
const char *route_parameter(const char *target, const char *name, char *value, size_t size);
