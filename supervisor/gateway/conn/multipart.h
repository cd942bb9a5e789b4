/* multipart/form-data (RFC 7578), taken apart as it streams in. No I/O. */
#pragma once

#include <limits.h>

#include "lib/util.h"
#include "supervisor/gateway/problem.h"

#define MULTIPART_BOUNDARY_MAX 70
/* For one part's headers. */
#define MULTIPART_HEAD_MAX (32 * KIB)
/* For what stands before the first part and after the last, together. */
#define MULTIPART_MARGINS_MAX (64 * KIB)
#define MULTIPART_FEED_MAX (64 * KIB)

enum multipart_step {
	MULTIPART_HUNGRY, /* feed it, or finish */
	MULTIPART_PART,	  /* a part begins: name and filename are its own */
	MULTIPART_DATA,
	MULTIPART_PART_END,
};

struct multipart {
	char name[256], filename[PATH_MAX]; /* each empty if the part has none */

	/* The rest is multipart.c's. */
	int state;
	char delimiter[MULTIPART_BOUNDARY_MAX + sizeof("\r\n--")];
	struct buf in;
	size_t margin_bytes;
};

/* Each returns a negative errno with the problem, after which only multipart_done() is of use. */

/* content_type is the whole value of that header. */
int multipart_init(struct multipart *m, const char *content_type, struct problem *problem);
void multipart_done(struct multipart *m);

/* Once it is hungry, it takes up to MULTIPART_FEED_MAX bytes. */
int multipart_feed(struct multipart *m, struct span bytes, struct problem *problem);
/* Returns an enum multipart_step. The data last until it is fed again. */
int multipart_next(struct multipart *m, struct span *data, struct problem *problem);
/* It is hungry and the body has ended: refuses one that was cut short. */
int multipart_finish(const struct multipart *m, struct problem *problem);
