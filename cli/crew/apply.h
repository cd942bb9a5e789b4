/* The parts of `kiln fleet apply`. Each kind of thing is first prepared, which changes nothing anywhere. */
#pragma once

#include "cli/crew/crew.h"
#include "cli/pki/pki_dir.h"

struct apply {
	struct crew crew;
	const char *file;
	bool dry_run;
	json_t *templates; /* those that have been prepared, by name */
};

struct apply_kind {
	const char *key; /* of its array, as in apply_file.h */
	/* Reads and checks what the element names, and adds that to it. */
	int (*prepare)(struct apply *a, json_t *wish, struct error *err);
	/* Unless NULL, looks for what would stop it on that node. */
	int (*check)(struct member *m, const json_t *wish, struct error *err);
	/* Does nothing if the node has it. Notes what it changes, or why it cannot. */
	void (*apply)(struct apply *a, struct member *m, const json_t *wish);
};

extern const struct apply_kind apply_revocations, apply_policies, apply_secrets, apply_templates;

/* A path of the file's, which is relative to the file. It starts with a dot or a slash. */
struct path apply_path(const struct apply *a, const char *written);
/* Fails unless the caller is an operator. */
int apply_needs_operator(const struct apply *a, const char *what, struct error *err);
