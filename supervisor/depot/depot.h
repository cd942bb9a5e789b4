/* The depot's directories on the state disk, and what all of its threads share. */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/msg/depot_msg.h"

/* Failures that have a cause of their own. No call on a file gives these, but for the two on room. */
#define FAIL_MISSING (-ESRCH)
#define FAIL_DAMAGED (-EILSEQ)
#define FAIL_FULL (-ENOSPC)
#define FAIL_OVER_QUOTA (-EDQUOT)
#define FAIL_IN_USE (-EUSERS)
#define FAIL_BAD_ARCHIVE (-ENOMSG)
#define FAIL_GUEST (-EPROTO)

#define BLOCK_BYTES (4 * KIB)
/* Bulk data moves in pieces of this size. */
#define PIECE_BYTES (256 * KIB)
#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define OPEN_FILE (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct depot {
	int state, top, items;
	int work;  /* what is being built */
	int trash; /* what is being deleted */
	int packed_blank;
	int core; /* borrowed, or -1 */
	dev_t device;

	uint64_t low_bytes;
	uint32_t first_word_ms; /* of a vmm, whose guest must first write out what it holds */
	uint32_t stall_ms;

	pthread_mutex_t lock;
	pthread_cond_t trashed;
	bool has_trash;
	uint64_t uncounted_bytes; /* written, and perhaps not yet missing from the free space */
};

/*
 * Waits until no other depot has the state, and then throws out what was unfinished. packed_blank may
 * be -1. It succeeds on a disk that has become read-only.
 */
int depot_open(struct depot *d, int state, int packed_blank, struct error *err);

/* Fails unless the disk will not be low with so many more bytes on it. */
int depot_has_room(struct depot *d, uint64_t bytes, struct error *err);
/* The same, for bytes that are about to be written. */
int depot_take_room(struct depot *d, uint64_t bytes, struct error *err);
/* Fails if bytes is more than bytes_max. */
int depot_within_quota(uint64_t bytes, uint64_t bytes_max, struct error *err);

/* Returns a new file without a name: so many bytes of another, with a hole for any that it lacks. */
int depot_private_clone(const struct depot *d, int from, uint64_t bytes, struct error *err);

/* Syncs a change that can no longer be taken back. If that fails, only a new depot knows the truth. */
void depot_commit(int dir);
