/*
 * The template's services. They start in order, each once the one before it is ready. What the host
 * said of them is kept in a file beside the overlay, for a boot from this disk: the frame SETUP, then
 * each SERVICE. All of this is the main thread's.
 */
#pragma once

#include "guest/agent/process/context.h"

/* Borrows the directory for that file. Without one, nothing is kept. */
void services_open(int dir);
/* Takes note of the template's SETUP. Both this and the next set defaults->cwd_for_all. */
int services_set_up(const struct agent_msg *setup, struct context *defaults, struct error *err);
/* After a boot from a used disk, reads the file instead. */
int services_recall(struct context *defaults, struct error *err);
/* That SETUP, whose spans last. False if there has been none. */
bool services_template(struct agent_msg *setup);
/* Starts those that were recalled. */
void services_revive(void);

/* Takes a SERVICE, which starts at the next turn. */
int services_add(const struct agent_msg *m, struct error *err);
/* Kills those that have this word in their command, until the next boot. */
void services_stop(const char *word);
/* Fails if one has, with its last output. */
int services_check(struct error *err);
/* Whether one is on its way. Those that were revived are not awaited for long. */
bool services_awaited(void);

/* The time until they need a turn whatever happens, or -1. */
int services_wait_ms(void);
/* After processes_advance(), and before the sessions' turns. */
void services_advance(void);
/* Lets go of them all, and of the directory. */
void services_clear(void);
