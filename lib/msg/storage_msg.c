#include "lib/msg/storage_msg.h"

#include "lib/policy/labels.h"

void transit_fields(struct wire *w, struct transit *transit)
{
	wire_count(w, &transit->stage, TRANSIT_STAGES - 1);
	WIRE_TEXT(w, transit->node);
	wire_bounded(w, &transit->ticket, INT64_MAX);
}

void storage_request_fields(struct wire *w, struct storage_request *request)
{
	wire_count(w, &request->action, STORAGE_ACTIONS - 1);
	wire_count(w, &request->caller, CALLERS - 1);
	wire_count(w, &request->kind, ITEM_VOLUME);
	WIRE_TEXT(w, request->sandbox);
	WIRE_TEXT(w, request->name);
	WIRE_TEXT(w, request->token);
	WIRE_TEXT(w, request->tenant);
	WIRE_TEXT(w, request->after);
	wire_u32(w, &request->limit);
	wire_bool(w, &request->disk_only);
	wire_bool(w, &request->passing);
	wire_bool(w, &request->new_id);
	wire_bool(w, &request->replace);
	wire_bounded(w, &request->life_ms, SANDBOX_LIFE_MAX_MS);
	wire_bounded(w, &request->retention_ms, SANDBOX_RETENTION_MAX_MS);
	wire_bounded(w, &request->size_bytes, VOLUME_BYTES_MAX);
	wire_u64(w, &request->generation);
	wire_u64(w, &request->push_id);
	transit_fields(w, &request->transit);
	WIRE_TEXT(w, request->detail);
}

void stored_fields(struct wire *w, void *message)
{
	struct stored *stored = message;

	wire_count(w, &stored->kind, ITEM_VOLUME);
	WIRE_TEXT(w, stored->id);
	WIRE_TEXT(w, stored->name);
	WIRE_TEXT(w, stored->place);
	WIRE_TEXT(w, stored->sandbox);
	WIRE_TEXT(w, stored->template);
	WIRE_TEXT(w, stored->token);
	wire_bool(w, &stored->has_memory);
	wire_count(w, &stored->labels, LABELS_ALL);
	wire_u64(w, &stored->created_ms);
	wire_u64(w, &stored->stored_bytes);
	wire_u64(w, &stored->size_bytes);
	wire_u64(w, &stored->generation);
	WIRE_TEXT(w, stored->problem);
}

void storage_usage_fields(struct wire *w, void *message)
{
	struct storage_usage *usage = message;

	WIRE_TEXT(w, usage->tenant);
	wire_u64(w, &usage->quota_bytes);
	wire_u64(w, &usage->charged_bytes);
	for (int kind = 0; kind < ITEM_KINDS; kind++) {
		wire_u32(w, &usage->kinds[kind].count);
		wire_u64(w, &usage->kinds[kind].stored_bytes);
	}
	wire_u64(w, &usage->disk_bytes);
	wire_u64(w, &usage->disk_free_bytes);
}
