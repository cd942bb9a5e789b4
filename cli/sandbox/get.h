/* `kiln run --get`: writes collected files below one directory, and nowhere else. */
#pragma once

#include <sys/types.h>

#include "lib/text/json_bytes.h"

struct get {
	int dir;	  /* not owned; may be AT_FDCWD */
	json_t *patterns; /* an array of strings */
	json_t *answered; /* its keys are the patterns that a file or a problem has answered */
	json_t *written;  /* local name to the guest's */
	json_t *hidden;	  /* its keys are the guest's names of the dot files that were left out */
	size_t files;
	size_t bytes;
	bool incomplete; /* something has been reported */
};

/* Returns 0 or -ENOMEM. */
int get_init(struct get *get, int dir);
void get_done(struct get *get);

/* These report each problem themselves, and set incomplete. */

/* Writes one file, if a pattern asks for it. The name is the guest's. */
void get_file(struct get *get, const char *name, mode_t mode, struct span bytes);
/* Something that the node says it left out. */
void get_problem(struct get *get, const char *name, const char *message);
/* After the last file: reports the patterns that yielded nothing, and mentions dot files. */
void get_finish(struct get *get);
