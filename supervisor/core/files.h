/* Where core keeps things on the state disk, and opening them for a child. All of it may block. */
#pragma once

#include "lib/core_msg.h"
#include "lib/disks_msg.h"
#include "lib/vmm_msg.h"
#include "supervisor/core/jail.h"

#define GUEST_DIR "/usr/share/kiln"
#define TEMPLATES_DIR STATE_DIR "/templates"
#define AUDIT_DIR STATE_DIR "/audit"
#define STATE_SECRETS_DIR STATE_DIR "/secrets"
/* In memory, for while there is no state disk. */
#define PASSING_AUDIT_DIR "/run/audit"

int files_init_passing(struct error *err);
/* Makes the directories that are missing, each for its user, and clears what a power cut left. */
int files_init(struct error *err);

/* Fills in the descriptors that a vmm needs in this mode, a new disk among them. */
int files_open_for_vmm(int fds[JAIL_FDS], enum vmm_mode mode, const struct template_plan *plan,
		       const char *key, struct error *err);
/* The same from a save. */
int files_open_for_revival(int fds[JAIL_FDS], const struct revival *revival, struct error *err);
/* Part of that. The depot wrote the directory, so only regular files will do, and no symbolic links. */
int files_open_save(int fds[JAIL_FDS], int *disk, const char *path, bool with_memory,
		    struct error *err);
/* The public CAs' certificates, for tls_roots_map(). */
int files_open_roots(int *fd, struct error *err);
/* Hands kiln-store what the last bake wrote, and removes its names. */
int files_open_for_seal(struct jail *jail, struct error *err);
