/* What the commands for volumes share: their names, their routes, and reading their trees. */
#pragma once

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "lib/storage/tree_stream.h"
#include "lib/text/ascii.h"

#define VOLUME_NAME_CHARACTERS ALPHANUMERIC "-_"

/* Returns the word, which has the form of a volume's name. Exits if it has not. */
const char *volume_name_argument(const char *word);
/* The volume's own path, and rest. */
struct route volume_route(const char *name, const char *rest);

/* size_bytes is 0 for the node's default. */
int volume_create(struct api *api, const char *name, uint64_t size_bytes, struct error *err);

/* Takes the reader's latest entry if data is empty, and else the next of that file's bytes. */
typedef int volume_tree_fn(void *context, const struct tree_reader *reader, struct span data,
			   struct error *err);

/* Passes the next bytes of a tree stream through the reader. */
int volume_feed_tree(struct tree_reader *reader, struct span bytes, volume_tree_fn *take,
		     void *context, struct error *err);
/* Reads all of a volume's tree, which is not trusted, in the reader's form. */
int volume_read_tree(struct api *api, const char *name, struct tree_reader *reader,
		     volume_tree_fn *take, void *context, struct error *err);
