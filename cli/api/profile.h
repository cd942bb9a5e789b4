/*
 * Profiles: names for the variables that lead to a node or a fleet. They are in one file, as
 * {"default": NAME, "profiles": {NAME: {VARIABLE: VALUE}}}.
 */
#pragma once

#include <limits.h>

#include "lib/text/json_bytes.h"

/* Always there, and sets none of them. With ":ROLE" it is that one of the dev node's roles. */
#define PROFILE_DEV "dev"
#define PROFILE_DEV_APPROVER PROFILE_DEV ":approver"
#define PROFILES_BYTES_MAX (1024 * 1024)

/* KILN_URL, and then those that name files. NULL follows the last. */
extern const char *const profile_variables[];

/* For --profile, which then stands in place of KILN_PROFILE. */
void profile_pick(const char *name);
/*
 * Sets and unsets those variables as the profile that was picked says; or, if none was and none of
 * them is set, as the default one says.
 */
int profile_apply(struct error *err);
/* The one that was applied, or NULL. */
const char *profile_in_use(void);

/* The caller owns *file, which is an empty one if there is none. */
int profiles_read(json_t **file, char path[PATH_MAX], struct error *err);
