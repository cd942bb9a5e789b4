/* Archives written from docs/storage.md, without the code under test. */
#pragma once

#include "lib/buf.h"

struct forge {
	struct buf out;
	uint32_t sum;
};

struct forged_file {
	const char *name; /* NULL ends a list */
	uint64_t bytes;
	uint32_t sum;
};

void forge_manifest(struct buf *out, char kind, const struct forged_file *files);
/* Starts afresh, with the head, and a manifest unless files is NULL. */
void forge_begin(struct forge *f, char kind, const struct forged_file *files);
void forge_frame(struct forge *f, char type, uint64_t at, struct span bytes);
