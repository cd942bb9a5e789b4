/* What a sandbox says of one of its files. It is not trusted. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "lib/text/json_bytes.h"

struct guest_entry {
	mode_t mode; /* S_IFREG, S_IFDIR, S_IFLNK or no type, and no more than 0777 */
	unsigned long long size;
	char target[PATH_MAX]; /* of a link */
};

/* Returns 0 or -EBADMSG. */
int guest_entry_read(const json_t *value, struct guest_entry *entry);

/* Its exact name, if that is one component and neither "." nor "..". Returns 0 or -EBADMSG. */
int guest_entry_name(const json_t *value, char name[NAME_MAX + 1]);
