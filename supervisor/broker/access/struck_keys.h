/*
 * The keys that a tenant has revoked, which no copy from another node may bring back. Each tenant's are
 * in a state file, which is read when it is needed. Past STRUCK_KEYS_MAX the oldest is forgotten, and
 * no key that was minted before its revocation is taken any more.
 */
#pragma once

#include "lib/msg/key_msg.h"

#define STRUCK_KEYS_MAX 4096
/* By which the clocks of two nodes may differ. */
#define KEY_CLOCK_SLACK_MS (3600 * 1000ULL)

/* Each returns 0 or a negative errno. dir is as in state_file.h. */

/* Until the key would have expired, as Unix time. -EINVAL if that is no key's id. */
int struck_keys_add(int dir, const char *tenant, const char *id, uint64_t until_ms,
		    struct error *err);
/* All that have been minted so far. */
int struck_keys_add_all(int dir, const char *tenant, struct error *err);
/* -EKEYREVOKED if the key is one of them, or may be. */
int struck_keys_check(int dir, const char *tenant, const char *id, uint64_t created_ms,
		      struct error *err);
/* Appends KEY_NUMBER_BYTES for each. */
int struck_keys_list(int dir, const char *tenant, struct buf *numbers, struct error *err);
