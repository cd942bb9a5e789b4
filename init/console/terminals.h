/*
 * The screen and the serial ports (lib/msg/console_fds.h), and when each is written to. Never
 * blocks.
 */
#pragma once

#include "lib/node.h"

/* Starts their threads. Call it before opening anything, as it looks for closed descriptors. */
int terminals_start(struct error *err);

/* A line of plain text from a program. */
void terminals_log(uint64_t time_s, const char *line);
/* The kernel has said something, which it prints by itself. If it is grave, give the line. */
void terminals_kernel_spoke(uint64_t time_s, const char *line);
void terminals_set_status(const struct node_status *node);
void terminals_set_stopping(void);

/* Writes what is due. Returns when to call again. */
uint64_t terminals_tend(uint64_t now_ms);
/* Whether every line has been written. */
bool terminals_idle(void);
