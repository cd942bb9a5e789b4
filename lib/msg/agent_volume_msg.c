#include "lib/msg/agent_volume_msg.h"

static void ask_fields(struct wire *w, struct volume_ask *ask)
{
	wire_count(w, &ask->bay, BAYS - 1);
	WIRE_TEXT(w, ask->path);
	wire_check(w, w->error || ask->path[0] == '/');
	wire_bool(w, &ask->contents);
	wire_u32(w, &ask->depth);
	wire_bool(w, &ask->force);
	wire_bool(w, &ask->exclusive);
	wire_u32(w, &ask->uid);
	wire_u32(w, &ask->gid);
	wire_count(w, &ask->mode, MODE_UNSPECIFIED);
}

static void found_fields(struct wire *w, struct volume_found *found)
{
	wire_span(w, &found->path, PATH_MAX);
	wire_span(w, &found->target, PATH_MAX);
	wire_count(w, &found->mode, UINT16_MAX);
	wire_u32(w, &found->uid);
	wire_u32(w, &found->gid);
	wire_bounded(w, &found->size, INT64_MAX);
	wire_bounded(w, &found->accessed_ms, ENTRY_TIME_MAX_MS);
	wire_bounded(w, &found->modified_ms, ENTRY_TIME_MAX_MS);
	wire_bounded(w, &found->changed_ms, ENTRY_TIME_MAX_MS);
}

void volume_msg_fields(struct wire *w, void *message)
{
	struct volume_msg *m = message;

	wire_count(w, &m->type, VOLUME_MSG_TYPES - 1);
	if (m->type == VOLUME_ENTRY)
		tree_entry_fields(w, &m->entry);
	else if (m->type == VOLUME_FOUND)
		found_fields(w, &m->found);
	else
		ask_fields(w, &m->ask);
}
