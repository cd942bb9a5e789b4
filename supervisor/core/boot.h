/*
 * What the keeper needs before it can start: the identity partition and the boot configuration, from
 * the disks or, in a cloud image, from the provider.
 */
#pragma once

#include "supervisor/core/jail/jail.h"

void boot_begin(void);
/* Asks the provider again until it has answered, and the node trusts a CA. Returns when to call again. */
uint64_t boot_tend(uint64_t now_ms);

void boot_describe_keeper(struct jail *jail);
/* A jail for kiln-disks, with that command. Only one may be in use at a time. */
struct jail boot_disks_jail(const char *command);
