#include "supervisor/broker/storage/quota.h"

#include "lib/log.h"
#include "lib/linux/sealed.h"
#include "supervisor/broker/template/isolation.h"
#include "supervisor/broker/storage/depot_link.h"

static void rules_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

void quota_take_rules(struct broker *b, int fd)
{
	cleanup_buf struct buf bytes = BUF_INIT(2 * sizeof(struct storage_rules));
	static struct storage_rules rules;
	int r = sealed_read(fd, &bytes) ?: wire_decode(rules_fields, &rules, buf_span(&bytes));

	if (r < 0) {
		log_line("read the storage settings: %s", strerror(-r));
	} else {
		isolation_review(b, &rules);
		b->rules = rules;
	}
	b->audit->file_bytes_max = b->rules.audit_bytes / (AUDIT_OLD_FILES + 1) ?: AUDIT_FILE_BYTES;
	catalog_review_expiry(b);
	b->stirred = true;
}

uint64_t quota_of(const struct broker *b, const char *tenant)
{
	for (uint32_t i = 0; i < b->rules.quota_count; i++)
		if (strcmp(b->rules.quotas[i].tenant, tenant) == 0)
			return b->rules.quotas[i].bytes;
	return strcmp(tenant, SHARED_TENANT) == 0 ? NO_QUOTA : b->rules.quota_bytes;
}

static uint64_t charged_bytes(const struct broker *b, const char *tenant, const char *but)
{
	uint64_t bytes = 0;

	list_for_each(struct entry, e, &b->catalog.entries)
		if (strcmp(e->item.tenant, tenant) == 0 && strcmp(e->item.id, but) != 0)
			bytes += entry_charge_bytes(e);
	list_for_each(struct depot_ask, ask, &b->depot.asks)
		if (strcmp(ask->tenant, tenant) == 0 && strcmp(ask->item, but) != 0)
			bytes += ask->quota_bytes;
	return bytes;
}

uint64_t quota_room_bytes(const struct broker *b, const char *tenant, const char *item)
{
	uint64_t quota = quota_of(b, tenant);

	if (quota == NO_QUOTA)
		return NO_QUOTA;

	uint64_t charged = charged_bytes(b, tenant, item);

	return quota - MIN(quota, charged);
}

bool quota_takes_item(const struct broker *b, const char *tenant, size_t cost_bytes,
		      struct refusal *obstacle)
{
	size_t count = b->catalog.count, bytes = b->catalog.bytes + cost_bytes;
	size_t own_count = 0, own_bytes = cost_bytes;

	list_for_each(struct entry, e, &b->catalog.entries) {
		if (strcmp(e->item.tenant, tenant) == 0 && !kind_is_cached(e->item.kind)) {
			own_count++;
			own_bytes += entry_cost_bytes(&e->item);
		}
	}
	list_for_each(struct depot_ask, ask, &b->depot.asks) {
		bool own = strcmp(ask->tenant, tenant) == 0;

		count += ask->catalog_bytes > 0;
		bytes += ask->catalog_bytes;
		own_count += own && ask->catalog_bytes > 0;
		own_bytes += own ? ask->catalog_bytes : 0;
	}
	if (own_count >= TENANT_ITEMS_MAX || own_bytes > TENANT_CATALOG_BYTES_MAX)
		return refuse(
			obstacle, REFUSED_OVER_QUOTA,
			"a tenant keeps at most %d paused sandboxes, checkpoints, volumes and "
			"templates, with %llu MiB of metadata and settings; delete some",
			TENANT_ITEMS_MAX, TENANT_CATALOG_BYTES_MAX / MIB);
	return (count < ITEMS_MAX && bytes <= CATALOG_BYTES_MAX) ||
	       refuse(obstacle, REFUSED_DISK_FULL,
		      "a node keeps at most %d paused sandboxes, checkpoints, volumes and templates, "
		      "with %llu MiB of metadata and settings",
		      ITEMS_MAX, CATALOG_BYTES_MAX / MIB);
}

bool quota_refuse(const struct broker *b, const char *tenant, struct refusal *obstacle)
{
	return refuse(
		obstacle, REFUSED_OVER_QUOTA,
		"this does not fit in the tenant's quota of %llu MiB, of which %llu are in use; "
		"`kiln df` shows by what, and the node's operator can raise it",
		quota_of(b, tenant) / MIB, ALIGN_UP(charged_bytes(b, tenant, ""), MIB) / MIB);
}

bool disk_has_room(const struct broker *b, struct refusal *obstacle)
{
	const struct state_status *state = &b->node.state;

	return state->bytes == 0 || state->free_bytes >= STATE_LOW_BYTES ||
	       refuse(obstacle, REFUSED_DISK_FULL,
		      "the node's state disk is full: it has %llu MiB free, and new work needs %llu; "
		      "`kiln df` shows what is stored",
		      state->free_bytes / MIB, STATE_LOW_BYTES / MIB);
}
