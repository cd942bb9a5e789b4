/* Quoting a process in a message of one line. Each writes text that fits in size, at least 16. */
#pragma once

#include "guest/agent/process/process.h"

/* The end of its standard output, then that of its standard error, which gets most of the room. */
void last_words(const struct process *p, char *text, size_t size);
/* The start of a command. */
void last_words_name(struct span argv, char *text, size_t size);
