/*
 * For a template whose interpreter runs from before the snapshot (docs/interpreter.md). It is known
 * by having the program usr/lib/kiln/run-code. In any other, these do nothing. root is "" but in tests.
 */
#pragma once

#include "guest/agent/process/context.h"

/*
 * Writes run/kiln-defaults: as strings, the directory and then the environment that a command would
 * start with.
 */
int interpreter_tell(const char *root, const struct context *defaults, struct error *err);

/* It runs any code for whoever connects, outside of every fence. */
void interpreter_stop(void);

/*
 * If a run's command is its Python code, fills argv and collect with what takes the place of the
 * run's own: run-code ahead of the command, and the results ahead of its files. Returns 1 if so, 0 if
 * not, or a negative errno.
 */
int interpreter_divert(const char *root, const struct agent_msg *exec, struct buf *argv,
		       struct buf *collect, struct error *err);
