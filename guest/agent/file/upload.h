/* A file that the host is putting into the sandbox. */
#pragma once

#include "guest/agent/process/context.h"

struct upload {
	int fd;		     /* -1 when there is none */
	char name[200];	     /* for messages */
	char made[PATH_MAX]; /* its path if it is new, and else empty */
};

/* Makes missing parents. A new file belongs to c's account; one that was there keeps its owner. */
int upload_open(struct upload *u, const char *path, mode_t mode, const struct context *c,
		struct error *err);
int upload_write(struct upload *u, struct span bytes, struct error *err);
/*
 * For one that has not been closed as whole: a new file is removed, and an old one left empty. c is the
 * context that it was opened in.
 */
void upload_abandon(struct upload *u, const struct context *c);
