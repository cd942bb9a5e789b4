#include "lib/node.h"

#include "lib/msg/plan.h"

static void template_status_fields(struct wire *w, struct template_status *t)
{
	WIRE_TEXT(w, t->name);
	wire_count(w, &t->state, TEMPLATE_STATES - 1);
	WIRE_TEXT(w, t->problem);
	wire_u32(w, &t->cpus);
	wire_u64(w, &t->memory_bytes);
	wire_u64(w, &t->disk_bytes);
	wire_count(w, &t->warm_target, SLOTS_MAX);
	for (int state = 0; state < SLOT_STATES; state++)
		wire_count(w, &t->slots[state], SLOTS_MAX);
	wire_count(w, &t->warm_extra, SLOTS_MAX);
}

const char *config_source_name(enum config_source source)
{
	static const char *const names[CONFIG_SOURCES] = {
		[SOURCE_NONE] = "none",		  [SOURCE_FW_CFG] = "fw_cfg",
		[SOURCE_CIDATA] = "cidata",	  [SOURCE_BOOT_PARTITION] = "boot-partition",
		[SOURCE_INITRAMFS] = "initramfs", [SOURCE_USER_DATA] = "user-data",
		[SOURCE_APPLIED] = "applied",
	};

	return names[source];
}

void identity_status_fields(struct wire *w, struct identity_status *status)
{
	WIRE_TEXT(w, status->problem);
	WIRE_TEXT(w, status->warning);
	WIRE_TEXT(w, status->fingerprint);
	wire_bool(w, &status->trusts_ca);
	wire_bool(w, &status->enrolled);
	wire_u64(w, &status->cert_not_after_s);
	wire_u64(w, &status->ca_not_after_s);
	wire_count(w, &status->config_source, CONFIG_SOURCES - 1);
	wire_bool(w, &status->config_on_trial);
	wire_bool(w, &status->reboot_needed);
}

void network_status_fields(struct wire *w, struct network_status *status)
{
	WIRE_TEXT(w, status->problem);
	wire_count(w, &status->address_count, ADDRESSES_MAX);
	for (uint32_t i = 0; i < status->address_count; i++) {
		WIRE_TEXT(w, status->addresses[i].interface);
		WIRE_TEXT(w, status->addresses[i].address);
	}
	wire_count(w, &status->resolver_count, RESOLVERS_MAX);
	for (uint32_t i = 0; i < status->resolver_count; i++)
		ip_fields(w, &status->resolvers[i]);
}

static void state_status_fields(struct wire *w, struct state_status *status)
{
	WIRE_TEXT(w, status->warning);
	wire_u32(w, &status->disks);
	wire_u64(w, &status->bytes);
	wire_u64(w, &status->free_bytes);
	wire_bool(w, &status->encrypted);
	wire_bool(w, &status->locked);
	wire_bool(w, &status->needs_first_key);
	wire_bool(w, &status->unlocking);
}

static void machine_status_fields(struct wire *w, struct machine_status *status)
{
	WIRE_TEXT(w, status->cpu);
	WIRE_TEXT(w, status->kernel);
	wire_u32(w, &status->cpus);
	wire_u64(w, &status->memory_bytes);
	WIRE_TEXT(w, status->smt);
	WIRE_TEXT(w, status->watchdog);
	wire_count(w, &status->vulnerability_count, VULNERABILITIES_MAX);
	for (uint32_t i = 0; i < status->vulnerability_count; i++) {
		WIRE_TEXT(w, status->vulnerabilities[i].name);
		WIRE_TEXT(w, status->vulnerabilities[i].state);
	}
}

void node_status_fields(struct wire *w, struct node_status *status)
{
	WIRE_TEXT(w, status->name);
	wire_bool(w, &status->ready);
	wire_u64(w, &status->uptime_ms);
	wire_u64(w, &status->pool_bytes);
	wire_u64(w, &status->reserved_bytes);
	wire_count(w, &status->queued, QUEUE_MAX + REVIVALS_MAX);
	wire_u32(w, &status->queue_timeout_ms);
	WIRE_TEXT(w, status->default_template);
	wire_count(w, &status->template_count, TEMPLATES_MAX);
	for (uint32_t i = 0; i < status->template_count; i++)
		template_status_fields(w, &status->templates[i]);
	WIRE_TEXT(w, status->problem);
	identity_status_fields(w, &status->identity);
	network_status_fields(w, &status->network);
	state_status_fields(w, &status->state);
	machine_status_fields(w, &status->machine);
	for (int state = 0; state < SLOT_STATES; state++)
		wire_count(w, &status->revived[state], SLOTS_MAX);
	wire_u64(w, &status->revived_bytes);
	for (int state = 0; state < SLOT_STATES; state++)
		wire_count(w, &status->enlisted[state], SLOTS_MAX);
	wire_u64(w, &status->enlisted_bytes);
	system_status_fields(w, &status->system);
	wire_bool(w, &status->draining);
	wire_bool(w, &status->drained);
	wire_u32(w, &status->to_resume);
}

uint64_t node_busy_bytes(const struct node_status *node)
{
	uint64_t bytes = node->revived_bytes + node->enlisted_bytes;

	for (const struct template_status *t = node->templates;
	     t < node->templates + node->template_count; t++)
		bytes += t->slots[SLOT_BUSY] * size_cost_bytes(t->memory_bytes, t->cpus);
	return bytes;
}

bool address_is_link_local(const char *address)
{
	return strncmp(address, "fe80:", strlen("fe80:")) == 0;
}

const char *network_first_address(const struct network_status *network)
{
	for (uint32_t i = 0; i < network->address_count; i++)
		if (!address_is_link_local(network->addresses[i].address))
			return network->addresses[i].address;
	return NULL;
}
