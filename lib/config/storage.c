#include "lib/config/storage.h"

#include <stdio.h>
#include <strings.h>

#include "lib/msg/secret_msg.h"

#define UNLIMITED "unlimited"
#define QUOTA_MAX (KIB * KIB * GIB)
#define AUDIT_MIN_BYTES (8 * MIB)
#define AUDIT_MAX_BYTES (KIB * GIB)
#define RETENTION_MIN_MS 1000
#define RETENTION_MAX_MS (3650 * DAY_MS)

/* Leaves *limit as it was if the value is absent or wrong. */
static void read_limit(const struct config_value *value, enum units units, uint64_t min,
		       uint64_t max, uint64_t none, uint64_t *limit)
{
	struct config_value quiet = *value;
	struct setting number = { *limit, 0 };
	const char *text = "";
	struct error err;

	quiet.mistakes = NULL;
	if (config_text(&quiet, &text, &err) == 0 && strcasecmp(text, UNLIMITED) == 0)
		number.value = none;
	else if (config_number(&quiet, units, min, max, &number, &err) < 0 && value->mistakes) {
		fail(&err, 0, "%s; for no limit, write " UNLIMITED, err.text);
		config_note(value->mistakes, value->line, &err);
	}
	*limit = number.value;
}

/* Six months that are read as six minutes would remove what was to be kept. */
static void read_retention(const struct config_value *value, uint64_t *retention_ms)
{
	struct config_value quiet = *value;
	const char *text = "";
	struct error err;

	quiet.mistakes = NULL;
	if (config_text(&quiet, &text, &err) == 0 &&
	    strcasecmp(text + strspn(text, "0123456789. "), "m") == 0)
		config_fail(value, &err, "\"%s\" could be minutes or months; write 10min or 180d",
			    text);
	else
		read_limit(value, UNITS_MS, RETENTION_MIN_MS, RETENTION_MAX_MS, 0, retention_ms);
}

static void take_tenant(const struct config_value *value, const char *name,
			char tenant[TENANT_NAME_MAX + 1])
{
	struct error err;

	if (!tenant_name_is_sound(name))
		config_fail(value, &err,
			    "a tenant's name is its certificates' O, of 1 to %d letters, "
			    "digits, spaces, dots, dashes and underscores",
			    TENANT_NAME_MAX);
	snprintf(tenant, TENANT_NAME_MAX + 1, "%s", name);
}

static void read_isolated(const struct config_value *list, struct storage_rules *rules)
{
	struct error err;

	if (config_list(list, "[acme], also for one tenant", &err) < 0)
		return;
	if (config_count(list) > ISOLATED_MAX) {
		config_fail(list, &err, "there are over %d tenants; give some another node",
			    ISOLATED_MAX);
		return;
	}
	rules->isolated_count = config_count(list);
	for (uint32_t i = 0; i < rules->isolated_count; i++) {
		struct config_value item = config_item(list, i);
		const char *name = "";

		if (config_text(&item, &name, &err) == 0)
			take_tenant(&item, name, rules->isolated[i]);
	}
}

static void read_tenants(const struct config_value *map, struct storage_rules *rules)
{
	struct error err;

	if (config_map(map, NULL, &err) < 0)
		return;
	if (config_count(map) > QUOTAS_MAX) {
		config_fail(map, &err, "there are over %d tenants; leave some to storage.quota",
			    QUOTAS_MAX);
		return;
	}
	rules->quota_count = config_count(map);
	for (uint32_t i = 0; i < rules->quota_count; i++) {
		const char *name;
		struct config_value quota = config_member_at(map, i, &name);

		take_tenant(&quota, name, rules->quotas[i].tenant);
		read_limit(&quota, UNITS_BYTES, 0, QUOTA_MAX, NO_QUOTA, &rules->quotas[i].bytes);
	}
}

void storage_config_read(const struct config_value *map, struct storage_rules *rules)
{
	static const char *const keys[] = { "quota",	 "retention", "tenants",
					    "audit_log", "isolated",  NULL };
	struct error err;

	if (config_map(map, keys, &err) < 0)
		return;

	struct config_value quota = config_member(map, "quota");
	struct config_value retention = config_member(map, "retention");
	struct config_value tenants = config_member(map, "tenants");
	struct config_value audit_log = config_member(map, "audit_log");
	struct config_value isolated = config_member(map, "isolated");
	struct setting audit_bytes = { 0, 0 };

	read_limit(&quota, UNITS_BYTES, 0, QUOTA_MAX, NO_QUOTA, &rules->quota_bytes);
	read_retention(&retention, &rules->retention_ms);
	read_tenants(&tenants, rules);
	read_isolated(&isolated, rules);
	config_number(&audit_log, UNITS_BYTES, AUDIT_MIN_BYTES, AUDIT_MAX_BYTES, &audit_bytes,
		      &err);
	rules->audit_bytes = audit_bytes.value;
}

static void rules_fields(struct wire *w, void *rules)
{
	storage_rules_fields(w, rules);
}

int storage_config_encode(const struct storage_rules *rules, struct buf *out)
{
	return wire_encode(rules_fields, rules, out);
}
