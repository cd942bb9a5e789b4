/* Where core keeps things on the state disk, and opening them for a child. All of it may block. */
#pragma once

#include "lib/msg/core_msg.h"
#include "lib/msg/disks_msg.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/core/jail/jail.h"

#define GUEST_DIR "/usr/share/kiln"
#define TEMPLATES_DIR STATE_DIR "/templates"
#define AUDIT_DIR STATE_DIR "/audit"
#define OUTPUT_DIR STATE_DIR "/output"
#define STATE_SECRETS_DIR STATE_DIR "/secrets"
/* In memory, for while there is no state disk. */
#define PASSING_AUDIT_DIR "/run/audit"

int files_init_passing(struct error *err);
/* Makes the directories that are missing, each for its user, and clears what a power cut left. */
int files_init(struct error *err);

/* Where a template's files are, besides what its plan says. */
struct template_files {
	char key[DIGEST_SIZE];	 /* names its bake */
	bool cached;		 /* among the keys of the cache */
	char item[ITEM_ID_SIZE]; /* unless empty, this holds its root */
	uint64_t isolated_party; /* unless 0, its guests map that party's copies (copies.h) */
	uint64_t bake; /* names its bake in progress; 0 for the configuration's templates */
};

/* Fills in the descriptors that a vmm needs in this mode, a new disk among them. */
int files_open_for_vmm(int fds[JAIL_FDS], enum vmm_mode mode, const struct template_plan *plan,
		       const struct template_files *files, struct error *err);
/* The same from a save. */
int files_open_for_revival(int fds[JAIL_FDS], const struct revival *revival, struct error *err);
/* Part of that. The depot wrote the directory, so only regular files will do, and no symbolic links. */
int files_open_save(int fds[JAIL_FDS], int *disk, const char *path, bool with_memory,
		    struct error *err);
/* The public CAs' certificates, for tls_roots_map(). */
int files_open_roots(int *fd, struct error *err);
/* Hands kiln-store what a bake wrote, and removes its names. The argument is a struct template_files. */
int files_open_for_seal(struct jail *jail, struct error *err);
/* Removes what was written by the bakes for which is_over() says so, or with NULL by all. */
void files_clear_scratch(bool (*is_over)(uint64_t bake));
/* Removes the isolated tenants' copies that no vmm has. */
void files_drop_copies(void);
