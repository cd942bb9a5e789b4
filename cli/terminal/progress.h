/* One line on standard error, redrawn while files are copied or the node is at work. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

struct progress {
	bool wanted;
	bool drawn;
	uint64_t began_ms, drawn_ms;
	unsigned long long files, directories, links, bytes; /* that have been copied */
	/* The file on its way. Its size is 0 if that is not known. */
	const char *name;
	unsigned long long size, moved;
};

/* It shows only if wanted, and on a terminal that can redraw a line. */
void progress_init(struct progress *progress, bool wanted);

/* The name is borrowed until the file's end. */
void progress_begin_file(struct progress *progress, const char *name, unsigned long long size);
void progress_add(struct progress *progress, unsigned long long bytes);
void progress_end_file(struct progress *progress, bool copied);

/* Waits up to end_ms for the descriptor. On a terminal, a line counts the seconds of a long wait. */
void progress_await(struct pollfd *ready, uint64_t began_ms, uint64_t end_ms);

/* Makes way for a message. */
void progress_clear(struct progress *progress);
/* Leaves a line with the totals. */
void progress_finish(struct progress *progress);
/* The totals, as a new object. */
json_t *progress_json(const struct progress *progress);
