/* Sending the files that a run asked for, a piece at a time, and naming those left out. */
#pragma once

#include "lib/msg/agent_msg.h"

struct collector {
	struct buf patterns; /* strings still to be searched for */
	struct buf paths;    /* strings: found, and still to be sent */
	void *seen;	     /* a search tree of every path found */
	uint32_t entries;    /* FILE and SKIPPED frames, sent or promised */
	uint64_t bytes;
	int dir;
	int fd; /* the file being sent */
	uint64_t file_left;
};

#define COLLECTOR_INIT                                                                \
	((struct collector){ .patterns = BUF_INIT(AGENT_STRINGS_MAX),                 \
			     .paths = BUF_INIT((size_t)COLLECT_FILES_MAX * PATH_MAX), \
			     .dir = -1,                                               \
			     .fd = -1 })

/* Copies the patterns. Relative ones are under cwd. */
int collector_start(struct collector *c, struct span patterns, const char *cwd, struct error *err);
void collector_done(struct collector *c);

/* Puts the next few frames in out. Returns 1 when there are no more, 0, or a negative errno. */
int collector_step(struct collector *c, struct buf *out, struct error *err);
