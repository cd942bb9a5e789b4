/*
 * The audit log: JSON lines, each ending in a hash that covers it and the one before. A record is
 * written before its action, and a thread syncs it within AUDIT_SYNC_MS. docs/audit.md has
 * the format.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "lib/audit/files.h"

#define AUDIT_SYNC_MS 100
/* A file is rotated at this size, unless the configuration limits the log otherwise. */
#define AUDIT_FILE_BYTES (64 * MIB)

struct audit {
	int dir;
	int fd; /* keeps its number through a rotation; negative while the log cannot be opened */
	struct error trouble; /* why the last record was not written; empty if it was */
	uint64_t bytes;
	uint64_t file_bytes_max;
	uint64_t last_seq;
	char last_hash[DIGEST_SIZE];
	size_t last_bytes;     /* of the last record that was written */
	struct broker *broker; /* whose policies, keys and sandboxes records tell of; or NULL */

	pthread_mutex_t lock;
	pthread_cond_t written;
	bool unsynced;
	int sync_error;
};

/*
 * Opens the log in dir, which is borrowed, and goes on from its last whole record. After a failure
 * each record tries to open it again.
 */
int audit_open(struct audit *a, int dir, struct error *err);
/* Only for one whose thread was never started. */
void audit_close(struct audit *a);
/* The body of the syncing thread. It never returns. */
void *audit_sync_forever(void *audit);

/* Adds the version, number, time and hash to fields, and appends them. A failure leaves no trace. */
int audit_record(struct audit *a, json_t *fields, struct error *err);
/* The same, and blocks until the record is on the disk. */
int audit_record_synced(struct audit *a, json_t *fields, struct error *err);

/* Reads the number and hash of the last whole record in tail. Returns 0 or -ENOENT. */
int audit_last_record(struct span tail, uint64_t *seq, char hash[DIGEST_SIZE]);
