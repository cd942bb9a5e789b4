/* The signals that ask the program to end, held off until it has ended a command in a sandbox. */
#pragma once

#include "lib/error.h"

/* So long after the first signal, a timer counts as the second. */
#define INTERRUPT_GRACE_S 5

/*
 * Catches SIGINT, SIGTERM, SIGHUP and SIGQUIT, unless they are ignored; each makes a system call
 * that blocks give up. Returns a descriptor, never to be closed, that polls as readable after one
 * of them or SIGWINCH.
 */
int interrupt_catch(struct error *err);
/* Empties that descriptor. */
void interrupt_drain(void);

/* The first that came, or 0. */
int interrupt_signal(void);
int interrupt_count(void);

/* Gives them back their earlier effect. */
void interrupt_release(void);
