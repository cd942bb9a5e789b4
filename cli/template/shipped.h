/* The large templates that come with kiln, as `make template-NAME` leaves them in build/templates/. */
#pragma once

#include <limits.h>

#include "lib/msg/plan.h"
#include "lib/text/json_bytes.h"

struct shipped {
	char dir[PATH_MAX];
	int root;
	char root_id[DIGEST_SIZE]; /* or empty */
	json_t *settings;	   /* the text of its template.yaml */
	json_t *sizes;		   /* from that, as members of a request */
};

#define SHIPPED_INIT ((struct shipped){ .root = -1 })
#define cleanup_shipped __attribute__((cleanup(shipped_done)))

/* Sets dir to the one beside this program. In a checkout, make first brings it up to date. */
int shipped_find(struct shipped *shipped, const char *name, struct error *err);
/* Fills in the rest, from dir. */
int shipped_open(struct shipped *shipped, struct error *err);
void shipped_done(struct shipped *shipped);
