#include "lib/sandbox.h"

#include "lib/policy/labels.h"

bool metadata_next(struct cursor *metadata, const char **name, const char **value)
{
	return cursor_string(metadata, name) == 0 && cursor_string(metadata, value) == 0;
}

void idempotency_fields(struct wire *w, struct idempotency *idempotency)
{
	WIRE_TEXT(w, idempotency->key);
	WIRE_TEXT(w, idempotency->digest);
}

static void lifecycle_fields(struct wire *w, struct lifecycle *lifecycle)
{
	wire_count(w, &lifecycle->on_timeout, ON_TIMEOUTS - 1);
	wire_bool(w, &lifecycle->auto_resume);
	wire_bounded(w, &lifecycle->retention_ms, SANDBOX_RETENTION_MAX_MS);
}

static void life_fields(struct wire *w, uint64_t *life_ms)
{
	wire_u64(w, life_ms);
	wire_check(w, w->error || *life_ms <= SANDBOX_LIFE_MAX_MS);
}

void sandbox_order_fields(struct wire *w, struct sandbox_order *order)
{
	WIRE_TEXT(w, order->template);
	life_fields(w, &order->life_ms);
	wire_u32(w, &order->cpus);
	wire_u64(w, &order->memory_bytes);
	wire_bool(w, &order->private_ports);
	WIRE_TEXT(w, order->host_mask);
	wire_strings(w, &order->metadata, SANDBOX_METADATA_MAX);
	idempotency_fields(w, &order->idempotency);
	lifecycle_fields(w, &order->lifecycle);
}

void sandbox_filter_fields(struct wire *w, struct sandbox_filter *filter)
{
	WIRE_TEXT(w, filter->template);
	wire_strings(w, &filter->metadata, SANDBOX_METADATA_MAX);
	wire_u64(w, &filter->started_from_ms);
	wire_bool(w, &filter->without_running);
	wire_bool(w, &filter->without_paused);
	wire_bool(w, &filter->oldest_first);
	wire_u64(w, &filter->after.started_ms);
	WIRE_TEXT(w, filter->after.id);
	wire_u32(w, &filter->limit);
}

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
	wire_bool(w, &record->paused);
	wire_u64(w, &record->expires_ms);
	wire_count(w, &record->labels, LABELS_ALL);
	lifecycle_fields(w, &record->lifecycle);
	volume_mounts_fields(w, &record->mounts);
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
	life_fields(w, &use->life_ms);
	wire_u16(w, &use->port);
	wire_count(w, &use->wish_parts, WISH_PART_LIMITS | WISH_PART_E2B);
	wire_bool(w, &use->from_disk);
	WIRE_TEXT(w, use->detail);
}
