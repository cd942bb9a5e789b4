/* What a build writes to its log. A log that is full or broken does not fail the build. */
#pragma once

#include "lib/build/log.h"
#include "lib/text/utf8.h"

/* The end of the log is kept for our own lines, when commands have filled the rest. */
#define JOURNAL_OUTPUT_MAX (BUILD_LOG_MAX - 512 * KIB)
#define JOURNAL_LAST_SIZE 256

struct journal {
	int fd;
	uint32_t step;
	uint64_t bytes;
	bool output_cut;
	uint8_t line[BUILD_LINE_MAX];
	size_t line_len;
	bool returned;		      /* a carriage return came last */
	char last[JOURNAL_LAST_SIZE]; /* this step's last line of output that was not blank */
};

void journal_say(struct journal *j, enum build_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Output, in pieces of any size. Of a line that is redrawn, as a progress bar is, the last stays. */
void journal_output(struct journal *j, struct span bytes);
/* Writes out a line that has no end yet. */
void journal_flush(struct journal *j);
void journal_begin_step(struct journal *j, uint32_t step);
