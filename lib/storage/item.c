#include "lib/storage/item.h"

const char *const save_file_names[SAVE_FILES] = {
	"state", "memory", "base", "disk", "root", "bay0", "bay1",
	"bay2",	 "bay3",   "bay4", "bay5", "bay6", "bay7",
};

void item_fields(struct wire *w, struct item *item)
{
	wire_count(w, &item->kind, ITEM_KINDS - 1);
	WIRE_TEXT(w, item->id);
	WIRE_TEXT(w, item->tenant);
	wire_u64(w, &item->created_ms);
	wire_span(w, &item->record, ITEM_RECORD_MAX);
	wire_bool(w, &item->has_memory);
	wire_bounded(w, &item->size_bytes, VOLUME_BYTES_MAX);
	wire_u64(w, &item->stored_bytes);
	wire_u64(w, &item->root_serial);
	wire_u64(w, &item->root_stored_bytes);
	wire_u64(w, &item->base_serial);
	wire_u64(w, &item->base_stored_bytes);
	wire_u64(w, &item->generation);
	WIRE_TEXT(w, item->problem);
}

void storage_rules_fields(struct wire *w, struct storage_rules *rules)
{
	wire_u64(w, &rules->retention_ms);
	wire_u64(w, &rules->quota_bytes);
	wire_u64(w, &rules->audit_bytes);
	wire_count(w, &rules->quota_count, QUOTAS_MAX);
	for (uint32_t i = 0; i < rules->quota_count; i++) {
		WIRE_TEXT(w, rules->quotas[i].tenant);
		wire_u64(w, &rules->quotas[i].bytes);
	}
	wire_count(w, &rules->isolated_count, ISOLATED_MAX);
	for (uint32_t i = 0; i < rules->isolated_count; i++)
		WIRE_TEXT(w, rules->isolated[i]);
}
