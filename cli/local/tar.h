/* Has the user's GNU tar pack a list of files. */
#pragma once

#include <sys/types.h>

#include "cli/storage/inventory.h"

struct tar {
	pid_t pid;
	int output; /* a pipe */
	int errors;
};

#define TAR_INIT ((struct tar){ .output = -1, .errors = -1 })
#define cleanup_tar __attribute__((cleanup(tar_done)))

/* Packs just those entries of the directory, whose path is absolute, as root's. */
int tar_start(struct tar *tar, const char *dir, const struct inventory *entries, struct error *err);
/* Waits for its end, once all of its output has been read. -ECHILD, with its words, if it failed. */
int tar_finish(struct tar *tar, struct error *err);
/* Kills it if need be. */
void tar_done(struct tar *tar);
