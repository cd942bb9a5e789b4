#include "lib/msg/plan.h"

#include "lib/egress/grant.h"
#include "lib/msg/herald_msg.h"

static void size_field(struct wire *w, uint64_t *bytes, uint64_t min, uint64_t max, uint64_t unit)
{
	wire_u64(w, bytes);
	wire_check(w, w->error || (*bytes >= min && *bytes <= max && *bytes % unit == 0));
}

void sandbox_spec_fields(struct wire *w, struct sandbox_spec *spec)
{
	wire_count(w, &spec->cpus, SANDBOX_CPUS_MAX);
	wire_check(w, spec->cpus > 0);
	size_field(w, &spec->memory_bytes, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_MAX,
		   SANDBOX_MEMORY_UNIT);
	size_field(w, &spec->disk_bytes, SANDBOX_DISK_MIN, SANDBOX_DISK_MAX, SANDBOX_DISK_UNIT);
	wire_span(w, &spec->setup, SETUP_MAX);
	wire_span(w, &spec->prepare, SCRIPT_MAX);
	wire_span(w, &spec->rehearse, SCRIPT_MAX);
}

static void template_plan_fields(struct wire *w, struct template_plan *t)
{
	WIRE_TEXT(w, t->name);
	WIRE_TEXT(w, t->problem);
	if (t->problem[0])
		return;
	WIRE_TEXT(w, t->source);
	wire_check(w, t->source[0] && t->source[0] != '.' && !strchr(t->source, '/'));
	WIRE_TEXT(w, t->root_id);
	wire_count(w, &t->warm, SLOTS_MAX);
	wire_bool(w, &t->snapshot);
	sandbox_spec_fields(w, &t->spec);
}

void plan_fields(struct wire *w, void *message)
{
	struct plan *plan = message;

	WIRE_TEXT(w, plan->problem);
	wire_span(w, &plan->ceiling, CEILING_BYTES_MAX);
	wire_span(w, &plan->storage, STORAGE_RULES_MAX);
	for (size_t i = 0; i < HERALDS; i++)
		wire_span(w, &plan->heralds[i], HERALD_ORDER_MAX);
	if (plan->problem[0])
		return;
	WIRE_TEXT(w, plan->name);
	wire_u64(w, &plan->pool_bytes);
	wire_count(w, &plan->queue_timeout_ms, QUEUE_TIMEOUT_MAX_MS);
	wire_count(w, &plan->extra_warm, SLOTS_MAX);
	wire_u64(w, &plan->disk.bytes_per_s);
	wire_u64(w, &plan->disk.operations_per_s);
	wire_bool(w, &plan->disk.fair);
	wire_count(w, &plan->gateways, GATEWAYS_MAX);
	wire_count(w, &plan->default_template, TEMPLATES_MAX - 1);
	wire_count(w, &plan->template_count, TEMPLATES_MAX);
	wire_check(w, plan->default_template < plan->template_count);
	for (uint32_t i = 0; i < plan->template_count; i++)
		template_plan_fields(w, &plan->templates[i]);
	template_plan_fields(w, &plan->selftest);
}
