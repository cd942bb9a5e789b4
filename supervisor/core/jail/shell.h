/*
 * The mount and network namespaces that a vmm leaves behind, kept for a later one. They are the
 * dearest to make and to destroy, and both are empty: a vmm has no capability to put anything in
 * them. No two live processes ever share a shell.
 */
#pragma once

#include <sys/types.h>

#define SHELLS_MAX 8

struct shell {
	int mounts, network; /* both are -1, or neither */
};

#define NO_SHELL ((struct shell){ -1, -1 })

/* That of a vmm which has finished its jail and is not reaped; or none. shell_put() must follow. */
struct shell shell_claim(pid_t vmm);
/* Once that vmm is reaped. */
void shell_put(struct shell *shell);

/* A vacant one for the caller, or none. */
struct shell shell_take(void);
void shell_done(struct shell *shell);
