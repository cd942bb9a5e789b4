/* What a volume may be called, how large it may be and where it may be mounted. No I/O. */
#pragma once

#include "supervisor/broker/access/authorise.h"

bool volume_name_is_sound(const char *name, struct refusal *obstacle);
/* Rounds it up to a whole unit. */
bool volume_size_is_sound(uint64_t *bytes, struct refusal *obstacle);
/* Those of a run or a create. Where they have ids, a writable volume must be there only once. */
bool mounts_are_sound(const struct volume_mounts *mounts, struct refusal *obstacle);

/* The bay in which that volume is writable, or for NULL any; or -1. */
int mounts_writable_bay(const struct volume_mounts *mounts, const char *id);
