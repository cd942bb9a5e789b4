/*
 * Operations on a long-lived sandbox's files, in AGENT_FILES frames. Each ends with AGENT_DONE.
 *
 *   host: READ                            agent: CONTENT AGENT_DATA*
 *   host: WRITE AGENT_DATA* AGENT_END     agent: ENTRY     (without AGENT_END nothing changes)
 *   host: STAT | MKDIR | MOVE | SYMLINK   agent: ENTRY
 *   host: LIST                            agent: ENTRY*    (by name, a directory before its own)
 *   host: REMOVE                          agent: PROGRESS*
 *   host: WATCH                           agent: WATCHING EVENT*     (until the host closes)
 *   host: WATCHER_START                   agent: WATCHING            (it outlives the connection)
 *   host: WATCHER_POLL                    agent: EVENT*
 *   host: WATCHER_STOP
 */
#pragma once

#include "lib/msg/agent_msg.h"

/* For a listing, a removal and a watch: how far below its directory each goes. */
#define TREE_DEPTH_MAX 256
#define LIST_ENTRIES_MAX 100000
#define REMOVE_ENTRIES_MAX 2000000
#define WATCHERS_MAX 64
#define WATCH_DIRECTORIES_MAX 65536

/* A file's metadata are those of its extended attributes whose names start with this. */
#define METADATA_PREFIX "user.e2b."
#define ENTRY_METADATA_MAX (8 * KIB)
/* In place of permission bits: those that the file has, or else the usual ones. */
#define MODE_UNSPECIFIED 010000
/* The end of the year 9999. */
#define ENTRY_TIME_MAX_MS 253402300799999ULL

enum files_msg_type {
	/* Host to agent, with ask. */
	FILES_READ,
	FILES_WRITE,
	FILES_STAT,
	FILES_LIST,
	FILES_MKDIR,
	FILES_MOVE,
	FILES_SYMLINK,
	FILES_REMOVE,
	FILES_WATCH,
	FILES_WATCHER_START,
	FILES_WATCHER_POLL,
	FILES_WATCHER_STOP,
	/* Agent to host. */
	FILES_CONTENT,	/* content */
	FILES_ENTRY,	/* entry */
	FILES_WATCHING, /* watcher */
	FILES_EVENT,	/* event */
	FILES_PROGRESS,
	FILES_MSG_TYPES
};

enum range_kind {
	RANGE_NONE,
	RANGE_BETWEEN, /* first to last, both included */
	RANGE_TAIL,    /* as many bytes as last says */
	RANGE_KINDS
};

struct byte_range {
	uint32_t kind; /* enum range_kind */
	uint64_t first, last;
};

struct files_ask {
	char path[PATH_MAX];	      /* if relative, or under ~, it starts at the account's home */
	char other[PATH_MAX];	      /* MOVE: the new path; SYMLINK: the link's text */
	struct byte_range range;      /* READ */
	uint32_t mode;		      /* WRITE, MKDIR */
	struct span metadata;	      /* WRITE; strings: a name, its value, and so on */
	uint32_t depth;		      /* LIST */
	bool follow;		      /* STAT */
	bool strict;		      /* MKDIR, REMOVE: it is an error if there is nothing to do */
	bool recursive, with_entries; /* WATCH, WATCHER_START */
	uint64_t watcher;	      /* WATCHER_POLL, WATCHER_STOP */
};

enum content_kind {
	CONTENT_WHOLE,	 /* length bytes follow */
	CONTENT_PART,	 /* the same, from offset in a file of size bytes */
	CONTENT_UNSIZED, /* the kernel makes the file up as it is read */
	CONTENT_OUTSIDE, /* the range misses a file of size bytes; nothing follows */
	CONTENT_KINDS
};

struct file_content {
	uint32_t kind; /* enum content_kind */
	uint64_t size, offset, length;
};

struct file_entry {
	struct span path; /* absolute */
	uint32_t mode;	  /* with the type, as stat() gives it */
	uint64_t size, modified_ms;
	char owner[AGENT_USER_SIZE], group[AGENT_USER_SIZE]; /* a number if it has no name */
	struct span metadata;
	/* Of a symbolic link: its text, and the path and mode of what it leads to, if anything. */
	struct span target, resolved;
	uint32_t resolved_mode;
};

enum event_kind {
	EVENT_CREATE,
	EVENT_WRITE,
	EVENT_REMOVE,
	EVENT_RENAME, /* under the old name; the new one gets EVENT_CREATE */
	EVENT_CHMOD,
	EVENT_KINDS
};

struct file_event {
	uint32_t kind;	  /* enum event_kind */
	struct span name; /* relative to the watched directory */
	bool has_entry;
	struct file_entry entry;
};

struct files_msg {
	uint32_t type; /* enum files_msg_type */
	union {
		struct files_ask ask;
		struct file_content content;
		struct file_entry entry;
		uint64_t watcher;
		struct file_event event;
	};
};

wire_fn files_msg_fields;
