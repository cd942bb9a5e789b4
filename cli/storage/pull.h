/*
 * Writes a volume's tree on this machine. A sandbox chose its names, links and order, so each entry
 * is reached from the target anew, and never through a link.
 */
#pragma once

#include "cli/local/draft.h"
#include "cli/storage/copy.h"
#include "cli/storage/volume_api.h"

struct pull {
	struct copy copy; /* for its progress and messages */
	const char *target;
	int top;
	/* Of the file in hand, unless that is being passed over. */
	int dir;
	const char *name;
	struct draft draft;
};

#define PULL_INIT(path) \
	((struct pull){ .target = (path), .top = -1, .dir = -1, .draft = DRAFT_INIT })
#define cleanup_pull __attribute__((cleanup(pull_done)))

void pull_done(struct pull *pull);

/* Opens the target, and makes it if it is missing. */
int pull_open(struct pull *pull, struct error *err);
/* The context is a struct pull. What concerns one entry only is reported, and sets copy.failed. */
volume_tree_fn pull_take;
