/* Starting a command, in a session of its own, with none of the agent's settings. */
#pragma once

#include "guest/agent/process/context.h"
#include "lib/msg/agent_process_msg.h"

#define STREAMS (1 + OUTPUTS)

/*
 * Returns the pid, and fills in our ends of its standard streams, which do not block; -1 stands for
 * one that it lacks. cgroup is a directory, or -1. A program that cannot be run is no error here: as
 * in a shell, it exits with 127 or 126. One that the context's terms forbid is -EPERM.
 */
int spawn(const struct process_start *how, const struct context *c, int cgroup, int ours[STREAMS],
	  struct error *err);

int terminal_resize(int fd, struct terminal_size size);

/* As execvp(), but a login or interactive /bin/bash that is missing gives way to /bin/sh. */
void spawn_exec(char **argv);
