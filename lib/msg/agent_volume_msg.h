/*
 * Operations on the contents of a bay's volume, in AGENT_VOLUME frames. Each ends with AGENT_DONE,
 * which for one that changes anything comes only once that is synced.
 *
 *   host: PULL                                    agent: { ENTRY AGENT_DATA* }
 *   host: PUSH { ENTRY AGENT_DATA* } AGENT_END    agent: FILES_PROGRESS*
 *   host: READ                                    agent: FOUND AGENT_DATA*
 *   host: WRITE AGENT_DATA* AGENT_END             agent: FOUND    (without AGENT_END nothing changes)
 *   host: STAT | MKDIR | CHANGE                   agent: FOUND
 *   host: LIST                                    agent: FOUND*   (by name, a directory before its own)
 *   host: REMOVE                                  agent: FILES_PROGRESS*
 *
 * A file's AGENT_DATA hold exactly its size, and none is empty.
 */
#pragma once

#include "lib/msg/agent_files_msg.h"
#include "lib/storage/tree_entry.h"

/* In place of a user or a group: the one that the file has, or else VOLUME_OWNER. */
#define OWNER_UNSPECIFIED UINT32_MAX

enum volume_msg_type {
	/* Host to agent, with ask. From VOLUME_PUSH on they change the volume. */
	VOLUME_PULL,
	VOLUME_READ,
	VOLUME_STAT,
	VOLUME_LIST,
	VOLUME_PUSH,
	VOLUME_WRITE,
	VOLUME_MKDIR,
	VOLUME_CHANGE,
	VOLUME_REMOVE,
	/* Both ways. */
	VOLUME_ENTRY, /* entry */
	/* Agent to host. */
	VOLUME_FOUND, /* found */
	VOLUME_MSG_TYPES
};

struct volume_ask {
	uint32_t bay;
	char path[PATH_MAX]; /* "/" is the volume's root */
	bool contents;	     /* PULL */
	uint32_t depth;	     /* LIST */
	bool force;	   /* WRITE, MKDIR: parents are made. MKDIR: one that exists is no error */
	bool exclusive;	   /* WRITE: one that exists is an error */
	uint32_t uid, gid; /* WRITE, MKDIR, CHANGE */
	uint32_t mode;	   /* the same; or MODE_UNSPECIFIED */
};

struct volume_found {
	struct span path, target;
	uint32_t mode; /* with the type, as stat() gives it */
	uint32_t uid, gid;
	uint64_t size, accessed_ms, modified_ms, changed_ms;
};

struct volume_msg {
	uint32_t type; /* enum volume_msg_type */
	union {
		struct volume_ask ask;
		struct tree_entry entry;
		struct volume_found found;
	};
};

wire_fn volume_msg_fields;

static inline bool volume_msg_changes(enum volume_msg_type question)
{
	return question >= VOLUME_PUSH;
}
