/*
 * What the agent knows only in memory, and needs again when a sandbox is booted from its disk. It is
 * kept in a file beside the overlay, which no path leads to. docs/storage.md has the format.
 */
#pragma once

#include "guest/agent/boot/trust.h"
#include "guest/agent/identity.h"
#include "guest/agent/process/context.h"

/* Set aside at boot, so that a sandbox which has filled its disk can still be saved. */
#define BOOT_RECORD_ROOM (2 * MIB)

struct boot_record {
	struct identity identity;
	bool kept;
	struct account account;
	char cwd[PATH_MAX];
	struct span env, trust_variables;
	struct volume_mounts mounts;
};

/* Append to out, and read what may have anything after it. The spans borrow file. 0 or -errno. */
int boot_record_encode(const struct boot_record *record, struct buf *out);
int boot_record_decode(struct span bytes, struct boot_record *record);

/* Reads the one in dir, if there is one, and frees its room for whatever mounts the overlay. */
int boot_record_open(int dir, struct error *err);
void boot_record_reserve(void);
/* What this boot found, or NULL. */
const struct boot_record *boot_record_found(void);
/* Not synced. */
int boot_record_write(const struct boot_record *record, struct error *err);
