/* Turning what programs and the kernel say into lines of plain text. */
#pragma once

#include "lib/storage/log_files.h"

/* Zeroed at first. */
struct splitter {
	size_t len;
	uint8_t raw[LOG_LINE_SIZE];
};

typedef void line_fn(const char *line);

/* Gives each line that the bytes complete, unless it is empty. One that is too long is cut. */
void splitter_feed(struct splitter *s, struct span bytes, line_fn *take);
/* Gives what has no line end yet. */
void splitter_flush(struct splitter *s, line_fn *take);

struct kernel_line {
	unsigned int level; /* syslog's: 0 is the gravest */
	uint64_t uptime_us;
	char text[LOG_LINE_SIZE]; /* starts with "kernel: " */
};

/* Reads one record of /dev/kmsg. Returns 0 or -EBADMSG. */
int kernel_line_parse(struct span record, struct kernel_line *line);
