#include "lib/sandbox.h"

void sandbox_record_fields(struct wire *w, struct sandbox_record *record)
{
	WIRE_TEXT(w, record->id);
	WIRE_TEXT(w, record->template);
	WIRE_TEXT(w, record->tenant);
	wire_u64(w, &record->started_ms);
	wire_u64(w, &record->ends_ms);
	wire_u32(w, &record->cpus);
	wire_u64(w, &record->memory_bytes);
	wire_u64(w, &record->disk_bytes);
	wire_bool(w, &record->private_ports);
	WIRE_TEXT(w, record->host_mask);
	WIRE_TEXT(w, record->access_token);
	WIRE_TEXT(w, record->traffic_token);
	wire_strings(w, &record->metadata, SANDBOX_METADATA_MAX);
}

static void pass_fields(struct wire *w, struct sandbox_pass *pass)
{
	WIRE_TEXT(w, pass->sandbox);
	wire_count(w, &pass->caller, CALLERS - 1);
	WIRE_TEXT(w, pass->access_token);
	WIRE_TEXT(w, pass->traffic_token);
	WIRE_TEXT(w, pass->signature);
	wire_span(w, &pass->signed_text, SIGNED_TEXT_MAX);
	wire_bool(w, &pass->signature_expires);
	wire_u64(w, &pass->signature_expiry_s);
}

void sandbox_use_fields(struct wire *w, struct sandbox_use *use)
{
	wire_count(w, &use->action, SANDBOX_ACTIONS - 1);
	pass_fields(w, &use->pass);
	wire_u64(w, &use->life_ms);
	wire_u16(w, &use->port);
	WIRE_TEXT(w, use->detail);
}
