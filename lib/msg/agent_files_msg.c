#include "lib/msg/agent_files_msg.h"

#define STAT_MODE_MAX 0177777

static void ask_fields(struct wire *w, struct files_ask *ask)
{
	WIRE_TEXT(w, ask->path);
	WIRE_TEXT(w, ask->other);
	wire_count(w, &ask->range.kind, RANGE_KINDS - 1);
	wire_u64(w, &ask->range.first);
	wire_u64(w, &ask->range.last);
	wire_count(w, &ask->mode, MODE_UNSPECIFIED);
	wire_strings(w, &ask->metadata, ENTRY_METADATA_MAX);
	wire_u32(w, &ask->depth);
	wire_bool(w, &ask->follow);
	wire_bool(w, &ask->strict);
	wire_bool(w, &ask->recursive);
	wire_bool(w, &ask->with_entries);
	wire_u64(w, &ask->watcher);
}

static void entry_fields(struct wire *w, struct file_entry *entry)
{
	wire_span(w, &entry->path, PATH_MAX);
	wire_count(w, &entry->mode, STAT_MODE_MAX);
	wire_bounded(w, &entry->size, INT64_MAX);
	wire_bounded(w, &entry->modified_ms, ENTRY_TIME_MAX_MS);
	WIRE_TEXT(w, entry->owner);
	WIRE_TEXT(w, entry->group);
	wire_strings(w, &entry->metadata, ENTRY_METADATA_MAX);
	wire_span(w, &entry->target, PATH_MAX);
	wire_span(w, &entry->resolved, PATH_MAX);
	wire_count(w, &entry->resolved_mode, STAT_MODE_MAX);
}

void files_msg_fields(struct wire *w, void *message)
{
	struct files_msg *m = message;

	wire_count(w, &m->type, FILES_MSG_TYPES - 1);
	switch (m->type) {
	case FILES_CONTENT:
		wire_count(w, &m->content.kind, CONTENT_KINDS - 1);
		wire_bounded(w, &m->content.size, INT64_MAX);
		wire_bounded(w, &m->content.offset, INT64_MAX);
		wire_bounded(w, &m->content.length, INT64_MAX);
		break;
	case FILES_ENTRY:
		entry_fields(w, &m->entry);
		break;
	case FILES_WATCHING:
		wire_u64(w, &m->watcher);
		break;
	case FILES_EVENT:
		wire_count(w, &m->event.kind, EVENT_KINDS - 1);
		wire_span(w, &m->event.name, PATH_MAX);
		wire_bool(w, &m->event.has_entry);
		if (!w->error && m->event.has_entry)
			entry_fields(w, &m->event.entry);
		break;
	case FILES_PROGRESS:
		break;
	default:
		ask_fields(w, &m->ask);
		break;
	}
}
