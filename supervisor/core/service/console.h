/* The log: a pipe that is every process's standard error, and the service that empties it. */
#pragma once

#include "lib/msg/disks_msg.h"
#include "supervisor/core/service/service.h"

#define MEMORY_LOG_DIR "/run/log"
#define STATE_LOG_DIR STATE_DIR "/log"

extern struct service console;

/*
 * Makes the terminals deaf, and standard error the pipe. Lines wait there until the service has
 * started.
 */
int console_init(struct error *err);
/* Part of that. Returns the end to read. */
int console_pipe_log(struct error *err);
void console_state_mounted(void);
/* Whether STATE_LOG_DIR is there. */
bool console_keeps_logs(void);
/*
 * For powering off: lets the service finish, and makes standard error the console itself unless that
 * is stuck. Blocks, for a few seconds at most.
 */
void console_take_back(void);
