#include "lib/msg/secret_msg.h"

#include "lib/text/ascii.h"

void secret_fields(struct wire *w, void *message)
{
	struct secret *s = message;

	WIRE_TEXT(w, s->tenant);
	WIRE_TEXT(w, s->name);
	WIRE_TEXT(w, s->id);
	WIRE_TEXT(w, s->token);
	wire_bounded(w, &s->version, INT64_MAX);
	wire_u64(w, &s->created_ms);
	wire_u64(w, &s->updated_ms);
	wire_u64(w, &s->expires_ms);
	wire_bool(w, &s->managed);
	wire_bool(w, &s->damaged);
	wire_strings(w, &s->hosts, SECRET_HOSTS_BYTES_MAX);
	WIRE_TEXT(w, s->header);
	WIRE_TEXT(w, s->role);
	wire_strings(w, &s->metadata, SECRET_METADATA_MAX);
}

void secret_request_fields(struct wire *w, struct secret_request *request)
{
	wire_count(w, &request->action, SECRET_ACTIONS - 1);
	WIRE_TEXT(w, request->tenant);
	WIRE_TEXT(w, request->name);
	wire_u32(w, &request->limit);
	wire_bool(w, &request->randomized);
	wire_bool(w, &request->has_expiry);
	wire_bool(w, &request->has_metadata);
	wire_u64(w, &request->expires_ms);
	wire_strings(w, &request->hosts, SECRET_HOSTS_BYTES_MAX);
	WIRE_TEXT(w, request->header);
	WIRE_TEXT(w, request->role);
	wire_strings(w, &request->metadata, SECRET_METADATA_MAX);
	/* Last, or a buffer that grows would leave a copy of it behind. */
	wire_span(w, &request->value, SECRET_VALUE_MAX);
}

bool tenant_name_is_sound(const char *name)
{
	size_t len = strlen(name);

	return len > 0 && len <= TENANT_NAME_MAX && strspn(name, ALPHANUMERIC "._- ") == len;
}
