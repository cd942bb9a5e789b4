/*
 * A build's log: a file of frames, one for each line. kiln-build appends to it, and the gateway reads
 * it meanwhile. Most of the text is a guest's, and the reader does not trust the writer either.
 */
#pragma once

#include "lib/msg/template_msg.h"

#define BUILD_LINE_MAX 2000

enum build_level {
	BUILD_LEVEL_DEBUG,
	BUILD_LEVEL_INFO,
	BUILD_LEVEL_WARN,
	BUILD_LEVEL_ERROR,
	BUILD_LEVELS
};

/* As E2B's API has them: debug, info, warn and error. */
extern const char *const build_level_names[BUILD_LEVELS];

struct build_entry {
	uint64_t time_ms; /* Unix time, before the year 10000 */
	uint32_t level;	  /* enum build_level */
	uint32_t step;	  /* as in struct build_status */
	char text[BUILD_LINE_MAX + 1];
};

/*
 * Copies raw as one line of UTF-8 that cannot drive a terminal. Escape sequences are dropped, and
 * each other control character except a tab, and each stray byte, becomes a question mark. What
 * does not fit in size is left out.
 */
void build_line_clean(char *out, size_t size, struct span raw);

/* Appends an entry with one write. Returns the bytes that it took, or a negative errno. */
int build_log_put(int fd, enum build_level level, uint32_t step, struct span text);

struct build_log_reader {
	int fd;
	uint64_t offset; /* of the file, where bytes ends */
	uint32_t next;	 /* the number of the entry that comes next, from 0 */
	struct buf bytes;
};

/*
 * Starts after so many entries, or at the end if there are fewer. Borrows fd, and uses only pread().
 * Nothing past BUILD_LOG_MAX is read.
 */
void build_log_open(struct build_log_reader *reader, int fd, uint32_t after);
/* False at the end, which an unfinished or damaged entry is too. The text has been cleaned. */
bool build_log_next(struct build_log_reader *reader, struct build_entry *entry);
void build_log_close(struct build_log_reader *reader);
