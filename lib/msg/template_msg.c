#include "lib/msg/template_msg.h"

static void tags_field(struct wire *w, struct span *tags)
{
	wire_strings(w, tags, (size_t)TAGS_MAX * TAG_SIZE);
}

void template_size_fields(struct wire *w, struct template_size *size)
{
	wire_count(w, &size->cpus, SANDBOX_CPUS_MAX);
	wire_bounded(w, &size->memory_bytes, SANDBOX_MEMORY_MAX);
	wire_bounded(w, &size->disk_bytes, SANDBOX_DISK_MAX);
	wire_u32(w, &size->warm);
	wire_check(w, size->warm <= SLOTS_MAX || size->warm == WARM_UNSTATED);
}

void template_request_fields(struct wire *w, struct template_request *request)
{
	wire_count(w, &request->action, TEMPLATE_ACTIONS - 1);
	wire_count(w, &request->caller, CALLERS - 1);
	wire_bool(w, &request->shared);
	wire_bool(w, &request->or_checkpoint);
	WIRE_TEXT(w, request->name);
	tags_field(w, &request->tags);
	template_size_fields(w, &request->size);
	WIRE_TEXT(w, request->build);
	WIRE_TEXT(w, request->digest);
	WIRE_TEXT(w, request->upload);
	WIRE_TEXT(w, request->token);
	wire_bounded(w, &request->bytes, UPLOAD_BYTES_MAX);
	WIRE_TEXT(w, request->after);
	wire_u32(w, &request->limit);
}

void template_version_fields(struct wire *w, void *message)
{
	struct template_version *version = message;

	WIRE_TEXT(w, version->name);
	WIRE_TEXT(w, version->version);
	WIRE_TEXT(w, version->place);
	wire_count(w, &version->owner, TEMPLATE_OWNERS - 1);
	tags_field(w, &version->tags);
	template_size_fields(w, &version->size);
	wire_u64(w, &version->created_ms);
	wire_u64(w, &version->root_bytes);
	WIRE_TEXT(w, version->problem);
}

void build_status_fields(struct wire *w, struct build_status *status)
{
	WIRE_TEXT(w, status->id);
	WIRE_TEXT(w, status->name);
	tags_field(w, &status->tags);
	template_size_fields(w, &status->size);
	wire_count(w, &status->state, BUILD_STATES - 1);
	WIRE_TEXT(w, status->version);
	WIRE_TEXT(w, status->problem);
	wire_u32(w, &status->step);
	wire_u32(w, &status->step_count);
}

void upload_status_fields(struct wire *w, struct upload_status *status)
{
	wire_bool(w, &status->present);
	WIRE_TEXT(w, status->token);
}
