#include "lib/config/node_config.h"

#define NAME_DEFAULT "kiln"
#define TEMPLATE_DEFAULT "base"
#define QUEUE_TIMEOUT_DEFAULT_MS 30000
#define EXTRA_WARM_DEFAULT 8
#define POOL_MIN (64 * MIB)
#define POOL_MAX (64 * KIB * GIB)
/* With less, a guest would take minutes to restore or to save. */
#define DISK_BYTES_PER_S_MIN MIB
#define DISK_BYTES_PER_S_MAX (KIB * GIB)
#define DISK_OPERATIONS_PER_S_MIN 100
#define DISK_OPERATIONS_PER_S_MAX 100000000

/* Every value here notes its own mistakes, so a result matters only where it bars the way on. */

static void read_disk(const struct config_value *disk, struct node_config *config,
		      struct error *err)
{
	static const char *const keys[] = { "bytes_per_second", "operations_per_second", "fair",
					    NULL };

	if (config_map(disk, keys, err) < 0)
		return;

	struct config_value bytes = config_member(disk, "bytes_per_second");
	struct config_value operations = config_member(disk, "operations_per_second");
	struct config_value fair = config_member(disk, "fair");

	config_number(&bytes, UNITS_BYTES, DISK_BYTES_PER_S_MIN, DISK_BYTES_PER_S_MAX,
		      &config->disk_bytes_per_s, err);
	config_number(&operations, UNITS_COUNT, DISK_OPERATIONS_PER_S_MIN,
		      DISK_OPERATIONS_PER_S_MAX, &config->disk_operations_per_s, err);
	config_bool(&fair, &config->disk_fair, err);
}

static void read_pool(const struct config_value *pool, struct node_config *config,
		      struct error *err)
{
	static const char *const keys[] = { "memory", "queue_timeout", "extra_warm", "disk", NULL };

	if (config_map(pool, keys, err) < 0)
		return;

	struct config_value memory = config_member(pool, "memory");
	struct config_value timeout = config_member(pool, "queue_timeout");
	struct config_value extra = config_member(pool, "extra_warm");
	struct config_value disk = config_member(pool, "disk");

	config_number(&memory, UNITS_BYTES, POOL_MIN, POOL_MAX, &config->pool_bytes, err);
	config_number(&timeout, UNITS_MS, 0, QUEUE_TIMEOUT_MAX_MS, &config->queue_timeout_ms, err);
	config_number(&extra, UNITS_COUNT, 0, SLOTS_MAX, &config->extra_warm, err);
	read_disk(&disk, config, err);
}

static void read_template(const struct config_value *map, const char *name,
			  struct template_config *t, struct error *err)
{
	static const char *const keys[] = { "from", SIZING_KEYS, "snapshot", NULL };

	config_check_name(map, name, TEMPLATE_NAME_EXTRA, sizeof(t->name), err);
	if (config_map(map, keys, err) < 0)
		return;

	struct config_value from = config_member(map, "from");
	struct config_value snapshot = config_member(map, "snapshot");

	snprintf(t->name, sizeof(t->name), "%s", name);
	t->line = map->line;
	t->from_line = from.line;
	config_name(&from, TEMPLATE_NAME_EXTRA, t->from, sizeof(t->from), err);
	sizing_read(map, &t->sizing, err);
	config_bool(&snapshot, &t->snapshot, err);
}

static void read_templates(const struct config_value *map, struct node_config *config,
			   struct error *err)
{
	if (config_map(map, NULL, err) < 0)
		return;
	if (config_count(map) > TEMPLATES_MAX) {
		config_fail(map, err, "there are over %d templates; remove some", TEMPLATES_MAX);
		return;
	}
	config->template_count = config_count(map);
	for (size_t i = 0; i < config->template_count; i++) {
		const char *name;
		struct config_value member = config_member_at(map, i, &name);

		read_template(&member, name, &config->templates[i], err);
	}
}

static void read_node(const struct config_value *root, struct node_config *config,
		      struct error *err)
{
	static const char *const keys[] = {
		"name",	     "ca",     "smt",	  "network",  "state", "default_template", "pool",
		"templates", "egress", "storage", "gateways", "audit", "approvals",	   NULL
	};

	if (config_map(root, keys, err) < 0)
		return;

	struct config_value name = config_member(root, "name");
	struct config_value ca = config_member(root, "ca");
	struct config_value smt = config_member(root, "smt");
	struct config_value network = config_member(root, "network");
	struct config_value egress = config_member(root, "egress");
	struct config_value state = config_member(root, "state");
	struct config_value storage = config_member(root, "storage");
	struct config_value audit = config_member(root, "audit");
	struct config_value approvals = config_member(root, "approvals");
	struct config_value gateways = config_member(root, "gateways");
	struct config_value preferred = config_member(root, "default_template");
	struct config_value pool = config_member(root, "pool");
	struct config_value templates = config_member(root, "templates");

	config_name(&name, "", config->name, sizeof(config->name), err);
	config->ca_line = config_ca(&ca, config->ca, sizeof(config->ca),
				    "keep only the CAs that sign for kiln");
	config_bool(&smt, &config->smt, err);
	network_config_read(&network, &config->network);
	egress_config_read(&egress, &config->egress);
	state_config_read(&state, &config->state);
	storage_config_read(&storage, &config->storage);
	syslog_config_read(&audit, &config->heralds[HERALD_SYSLOG]);
	webhook_config_read(&approvals, &config->heralds[HERALD_WEBHOOK]);
	config_number(&gateways, UNITS_COUNT, 1, GATEWAYS_MAX, &config->gateways, err);
	config->default_template_line = preferred.line;
	config_name(&preferred, TEMPLATE_NAME_EXTRA, config->default_template,
		    sizeof(config->default_template), err);
	read_pool(&pool, config, err);
	read_templates(&templates, config, err);
}

void node_config_read(struct span text, struct node_config *config,
		      struct config_mistakes *mistakes)
{
	cleanup_document yaml_document_t document = {};
	struct error err;

	/* Also the padding, so that two configurations can be compared as bytes. */
	memset(config, 0, sizeof(*config));
	memcpy(config->name, NAME_DEFAULT, sizeof(NAME_DEFAULT));
	memcpy(config->default_template, TEMPLATE_DEFAULT, sizeof(TEMPLATE_DEFAULT));
	config->queue_timeout_ms.value = QUEUE_TIMEOUT_DEFAULT_MS;
	config->extra_warm.value = EXTRA_WARM_DEFAULT;
	config->disk_fair.value = true;
	config->storage.quota_bytes = NO_QUOTA;
	if (config_document_load(text, &document, &err) < 0) {
		config_note(mistakes, 0, &err);
		return;
	}

	struct config_value root = config_root(&document);

	root.mistakes = mistakes;
	read_node(&root, config, &err);
}

int node_config_parse(struct span text, struct node_config *config, struct error *err)
{
	struct config_mistakes mistakes = {};
	struct node_config parsed;

	node_config_read(text, &parsed, &mistakes);
	if (mistakes.count > 0)
		return fail(err, -EINVAL, "%s", mistakes.at[0].text);
	memcpy(config, &parsed, sizeof(*config));
	return 0;
}
