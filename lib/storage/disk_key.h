/*
 * The key of an encrypted state, as an operator keeps it: DISK_KEY_PREFIX, 32 random bytes in
 * hexadecimal, a dash, and the first 8 digits of the SHA-256 of what precedes that. So a slip of the
 * hand makes no other key. That text, in lower case, is the passphrase of the LUKS header.
 */
#pragma once

#include "lib/error.h"
#include "lib/msg/wire.h"

#define DISK_KEY_PREFIX "kilndisk-"
#define DISK_KEY_RANDOM_BYTES 32
#define DISK_KEY_CHECK_DIGITS 8
#define DISK_KEY_SIZE \
	(sizeof(DISK_KEY_PREFIX "-") + 2UL * DISK_KEY_RANDOM_BYTES + DISK_KEY_CHECK_DIGITS)

struct disk_key {
	char text[DISK_KEY_SIZE];
};

static inline void disk_key_wipe(struct disk_key *key)
{
	explicit_bzero(key, sizeof(*key));
}

#define cleanup_disk_key __attribute__((cleanup(disk_key_wipe)))

int disk_key_make(struct disk_key *key, struct error *err);
/*
 * Takes the one key in a file's text, which may also have a byte order mark, blank lines, spaces and
 * lines that start with #. -EINVAL, with a message that quotes none of it.
 */
int disk_key_parse(struct span text, struct disk_key *key, struct error *err);

/* What the gateway writes for ADMIN_UNLOCK and ADMIN_CHANGE_KEY. */
struct disk_key_request {
	struct disk_key key;
	struct disk_key new_key; /* empty, but for a change */
	bool first;		 /* a state that has no key yet is to get this one */
};

#define DISK_KEY_REQUEST_MAX 256

#define STATE_IS_LOCKED \
	"the node is locked: its state is encrypted, and an operator has yet to run `kiln node unlock`"

wire_fn disk_key_request_fields;
