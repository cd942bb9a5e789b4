/* What holds for any text that claims to have a disk key. A breach aborts. */
#pragma once

#include <assert.h>

#include "lib/storage/disk_key.h"
#include "lib/util.h"

/* Returns what disk_key_parse() did. */
static inline int check_disk_key(struct span text)
{
	struct disk_key key, again;
	struct error err;
	int r = disk_key_parse(text, &key, &err);

	if (r != 0) {
		assert(r == -EINVAL && err.text[0]);
		return r;
	}
	r = disk_key_parse(span_text(key.text), &again, &err);
	assert(r == 0 && strlen(key.text) == DISK_KEY_SIZE - 1 &&
	       strcmp(key.text, again.text) == 0);
	return 0;
}
