/* Turning the initramfs into an ordinary Linux machine. */
#pragma once

#include "lib/error.h"

/* Open files: the agent may use them all, and a command starts with the usual soft limit. */
#define FILES_SOFT_MAX 1024
#define FILES_HARD_MAX 524288

/*
 * Lays the disk over the template's read-only image, moves into the result, and mounts what
 * programs expect.
 */
int root_set_up(struct error *err);
/* The top of the disk's own file system, which no path leads to. Borrowed. */
int root_disk(void);
