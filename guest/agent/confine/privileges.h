/* What a confined command may not ask of the kernel, even as root. */
#pragma once

#include "lib/error.h"

/* Makes the seccomp filter, once. For the main thread. */
int privileges_prepare(struct error *err);
/*
 * Sheds capabilities and loads that filter. Only raw calls, so a child of vfork() may; it must have
 * no_new_privs by now. Returns 0, or -1 with errno.
 */
int privileges_shed(void);
