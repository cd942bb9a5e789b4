/* A process's standard streams, for process.c. */
#pragma once

#include "guest/agent/process/process.h"

/* Fills in p->polls. Returns when the streams need a turn whatever happens, or NEVER. */
uint64_t process_watch(struct process *p);
void process_take_events(struct process *p);

void process_drop_input(struct process *p);
bool process_outputs_closed(const struct process *p);
/* Notes how much is waiting, so that a child in the background cannot put the end off. */
void process_cut_outputs(struct process *p);
/* Reads some of that. Returns whether it has all been read. */
bool process_drain(struct process *p);
