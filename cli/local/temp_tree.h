/* A private directory that goes, with all that is in it, when we end. There is one at a time. */
#pragma once

#include <limits.h>

#include "lib/error.h"

struct temp_tree {
	char path[PATH_MAX]; /* absolute */
	int fd;
};

#define TEMP_TREE_INIT ((struct temp_tree){ .fd = -1 })

int temp_tree_make(struct temp_tree *tree, struct error *err);
void temp_tree_done(struct temp_tree *tree);
