/* The stream of a volume's push or pull (docs/volumes.md). No I/O, and its writer is not trusted. */
#pragma once

#include "lib/storage/tree_entry.h"
#include "lib/util.h"

#define TREE_STREAM_TYPE "application/x-kiln-tree"
/* Enough for a path and a target of which every byte is escaped. */
#define TREE_LINE_MAX (64 * KIB)

enum tree_form {
	TREE_PUSH,
	TREE_PULL,
	TREE_MANIFEST, /* a pull without the files' bytes */
};

struct tree_reader {
	enum tree_form form;
	struct tree_entry entry; /* the latest */
	uint64_t left;		 /* of its bytes */
	uint64_t entries;
	bool ended;
	uint64_t generation; /* of the end mark; 0 if it has none */
	struct buf line;
};

enum tree_step {
	TREE_HUNGRY, /* all of the input is taken */
	TREE_GOT_ENTRY,
	TREE_GOT_DATA, /* at least one byte of the latest entry's; it is whole once left is 0 */
	TREE_GOT_END,
};

void tree_reader_init(struct tree_reader *r, enum tree_form form);
void tree_reader_done(struct tree_reader *r);

/*
 * Takes from in, and returns an enum tree_step. *data borrows in's buffer. Every entry has passed
 * tree_entry_check(). After a negative errno the reader is of no more use: -EREMOTEIO is a pull's own
 * error line, with its message.
 */
int tree_read(struct tree_reader *r, struct cursor *in, struct span *data, struct error *err);
/* When the input has ended. Fails unless the end mark came. */
int tree_read_finish(const struct tree_reader *r, struct error *err);

/* Each appends a line, and returns 0 or an error of buf_put() with out unchanged. */
int tree_put_entry(struct buf *out, const struct tree_entry *entry);
/* A generation of 0 is left out. */
int tree_put_end(struct buf *out, uint64_t entries, uint64_t generation);
