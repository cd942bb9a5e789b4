/* Describes a file to the host. */
#pragma once

#include <time.h>

#include "lib/msg/agent_files_msg.h"

/* Holds what the latest entry borrows, and remembers the last owner and group. */
struct entry_reader {
	int64_t uid, gid;
	char owner[AGENT_USER_SIZE], group[AGENT_USER_SIZE];
	char target[PATH_MAX], resolved[PATH_MAX];
	char metadata[ENTRY_METADATA_MAX];
};

#define ENTRY_READER_INIT ((struct entry_reader){ .uid = -1, .gid = -1 })

/* The entry also borrows path. Returns 0 or a negative errno. */
int entry_read(struct entry_reader *reader, const char *path, bool follow,
	       struct file_entry *entry);

/* Cut to the range that an entry can have. */
uint64_t entry_time_ms(struct timespec time);

static inline bool is_metadata(const char *attribute)
{
	return strncmp(attribute, METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0;
}
