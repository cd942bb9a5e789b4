/*
 * Gives a node the files that a build needs, unless it has them. Their key is a digest of ours, which
 * the node takes on trust, so the last bytes leave only once the whole is known to fit it.
 */
#pragma once

#include "cli/api/api.h"
#include "cli/template/context.h"

struct upload {
	struct api *api;   /* NULL to send nothing, and only find the key */
	const char *label; /* for messages */
	bool quiet;
	char key[DIGEST_SIZE]; /* the result */
};

/* A regular file. If its SHA-256 is known, that is the key already, and it is read only to be sent. */
int upload_file(struct upload *upload, int fd, struct error *err);
/* As a tar. */
int upload_tree(struct upload *upload, const struct context *context,
		const struct selection *selection, struct error *err);
