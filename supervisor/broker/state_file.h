/*
 * What the broker keeps on the state disk, one record to a file: eight bytes of magic, a 32-bit
 * version, the record, and the SHA-256 of all that in hexadecimal. A change blocks until it is on
 * the disk. With no state disk dir is -1: there are then no files, and every change succeeds.
 */
#pragma once

#include "lib/error.h"
#include "lib/msg/wire.h"

#define STATE_MAGIC_LEN 8

struct state_format {
	const char *noun;   /* for messages, such as "key" */
	const char *suffix; /* of its files' names, such as ".key" */
	char magic[STATE_MAGIC_LEN + 1];
	uint32_t version;
	size_t max_bytes; /* of a record */
};

/* Appends a file's bytes to out. Returns 0 or a negative errno. */
int state_file_seal(const struct state_format *format, wire_fn *fields, const void *record,
		    struct buf *out);
/* The record borrows bytes. Returns 0 or -EBADMSG. */
int state_file_unseal(const struct state_format *format, struct span bytes, struct span *record,
		      struct error *err);

/*
 * The name is one path component, without the suffix. Each returns 0 or a negative errno. After a
 * failure the change may or may not be there for the next broker.
 */
int state_file_write(int dir, const struct state_format *format, const char *name, wire_fn *fields,
		     const void *record, struct error *err);
int state_file_remove(int dir, const struct state_format *format, const char *name,
		      struct error *err);
/* A removal that a power cut may undo, until state_files_sync(). It does not block. */
int state_file_unlink(int dir, const struct state_format *format, const char *name,
		      struct error *err);
int state_files_sync(int dir, struct error *err);

/* The record borrows bytes, which starts as all zeros. Returns 0, -EBADMSG or an error of reading. */
int state_file_read(int dir, const struct state_format *format, const char *name, struct buf *bytes,
		    struct span *record, struct error *err);

/* The record lasts for the call. If the file cannot be read it is empty, and damage says why. */
typedef int state_file_fn(void *arg, const char *name, struct span record, const char *damage);
/* In no order. Returns 0, or a negative errno, which may be the first that fn returned. */
int state_files_each(int dir, const struct state_format *format, state_file_fn *fn, void *arg,
		     struct error *err);
/* Whether that could not read it for a reason that may pass, as in doubts.h. */
bool state_file_is_in_doubt(const struct state_format *format, const char *name);
