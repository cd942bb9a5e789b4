/*
 * One boot's log, as kiln-console writes it and kiln-report reads it: a directory of text files
 * named 0, 1, 2 and so on, and a file that gives the format's version and tells this boot from
 * others. The first files stay, for they say how the machine started, and so do the latest.
 *
 * Functions return 0 or a negative errno, and block if the directory is on a disk.
 */
#pragma once

#include "lib/buf.h"
#include "lib/util.h"

#define LOG_PART_BYTES (256 * KIB)
#define LOG_FIRST_PARTS 2
#define LOG_LAST_PARTS 6
#define LOG_BYTES_MAX ((LOG_FIRST_PARTS + LOG_LAST_PARTS) * LOG_PART_BYTES)
/* A line's text and its NUL, without the time in front. */
#define LOG_LINE_SIZE 4096
/* Stands where files are gone. */
#define LOG_GAP_NOTE "(lines were dropped here, to keep the log within its size)"

#define LOG_BOOT_FILE "boot"
/* The two logs in the state disk's directory. */
#define LOG_LATEST "latest"
#define LOG_EARLIER "earlier"

/* The numbers of the files that count, in order. */
struct log_parts {
	size_t count;
	uint64_t numbers[LOG_FIRST_PARTS + LOG_LAST_PARTS];
};

int log_parts_list(int dir, struct log_parts *parts);
/* Returns the descriptor. */
int log_part_open(int dir, uint64_t number, int flags);
/* Removes the numbered files that are not in keep. */
int log_parts_prune(int dir, const struct log_parts *keep);

/* Its boot's random number. -ENOENT if the log was never begun, -EBADMSG for another format. */
int log_boot_read(int dir, uint64_t *boot);
/* Begins a log. The file is synced. */
int log_boot_write(int dir, uint64_t boot);

struct log_writer {
	int dir; /* borrowed */
	int file;
	uint64_t number;
	size_t bytes;
};

/* Goes on with the log in dir, or begins one. */
int log_writer_init(struct log_writer *w, int dir);
void log_writer_done(struct log_writer *w);
/* Adds a line of plain text, under a Unix time. */
int log_writer_add(struct log_writer *w, uint64_t time_ms, const char *text);

/* A page is the rest of one file, and perhaps LOG_GAP_NOTE before it. */
#define LOG_PAGE_MAX (LOG_PART_BYTES + sizeof(LOG_GAP_NOTE))

/*
 * Appends the next page to out, as whole lines, and moves the cursor past it. Nothing is appended
 * only at the log's end. A cursor of 0, or of another boot, means the start.
 */
int log_read_page(int dir, uint64_t *cursor, struct buf *out);
