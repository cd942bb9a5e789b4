/* Reads a log that is still being written, a line at a time. */
#pragma once

#include "lib/buf.h"

#include <stdbool.h>

/* A longer line comes in pieces. */
#define CONSOLE_LINE_MAX 8192

struct console {
	int fd;
	struct buf pending;
};

enum console_kind {
	CONSOLE_OTHER,
	CONSOLE_PROGRESS,
	CONSOLE_NEW_BOOT, /* what came before it is no longer so */
	CONSOLE_LOCKED,
	CONSOLE_READY,
	CONSOLE_CANNOT_START,
	CONSOLE_PANIC
};

/* Takes the descriptor. If that is negative, there are no lines. */
#define CONSOLE_INIT(descriptor) \
	((struct console){ .fd = (descriptor), .pending = BUF_INIT(CONSOLE_LINE_MAX) })
#define cleanup_console __attribute__((cleanup(console_done)))

void console_done(struct console *console);

/*
 * Gives the next line without its end, valid until the next call, or returns false if there is none
 * yet. An unfinished line is held back unless the writer has finished.
 */
bool console_next(struct console *console, bool finished, struct span *line);

/* What a line of a node's console means. *words is the line without "kiln: " or a time stamp. */
enum console_kind console_classify(struct span line, struct span *words);
