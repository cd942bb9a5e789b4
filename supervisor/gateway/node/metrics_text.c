#include "supervisor/gateway/node/metrics_text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include "lib/version.h"
#include "supervisor/gateway/tally.h"

#define LINE_SIZE 512
#define LABELS_SIZE 256
#define THOUSANDTHS "%" PRIu64 ".%03" PRIu64
#define IN_THOUSANDTHS(count) (count) / 1000, (count) % 1000

/* The first error sticks. */
struct page {
	struct buf *out;
	int error;
	const char *family; /* the last one's name */
};

struct labels {
	char text[LABELS_SIZE];
};

static const char *const healths[HEALTHS] = {
	[HEALTH_OK] = "ok",	    [HEALTH_FULL] = "full",	    [HEALTH_DRAINING] = "draining",
	[HEALTH_LOCKED] = "locked", [HEALTH_STARTING] = "starting", [HEALTH_FAILING] = "failing",
};

static const char *const operations[TIMED_OPERATIONS] = {
	[TIMED_RUN] = "run",
	[TIMED_EXEC] = "exec",
	[TIMED_FILE_READ] = "file_read",
	[TIMED_FILE_WRITE] = "file_write",
};

const char *health_name(enum health health)
{
	return healths[health];
}

__attribute__((format(printf, 2, 3))) static void put(struct page *p, const char *format, ...)
{
	char line[LINE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	p->error = p->error ?: buf_put(p->out, line, strlen(line));
}

/* Adds one. No name that the node accepts has a character that would need an escape. */
static struct labels with(struct labels l, const char *name, const char *value)
{
	size_t len = strlen(l.text);
	char plain[TEMPLATE_NAME_SIZE + 1];

	snprintf(plain, sizeof(plain), "%s", value);
	for (char *c = plain; *c; c++)
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			*c = '?';
	snprintf(l.text + len, sizeof(l.text) - len, "%s%s=\"%s\"", len ? "," : "", name, plain);
	return l;
}

static const struct labels none;

static struct labels label(const char *name, const char *value)
{
	return with(none, name, value);
}

static void family(struct page *p, const char *name, const char *type, const char *help)
{
	p->family = name;
	put(p, "# HELP kiln_%s %s\n# TYPE kiln_%s %s\n", name, help, name, type);
}

static void put_name(struct page *p, const char *suffix, struct labels l)
{
	put(p, "kiln_%s%s%s%s%s ", p->family, suffix, l.text[0] ? "{" : "", l.text,
	    l.text[0] ? "}" : "");
}

static void sample(struct page *p, struct labels l, uint64_t value)
{
	put_name(p, "", l);
	put(p, "%" PRIu64 "\n", value);
}

static void sample_ms(struct page *p, const char *suffix, struct labels l, uint64_t ms)
{
	put_name(p, suffix, l);
	put(p, THOUSANDTHS "\n", IN_THOUSANDTHS(ms));
}

static void gauge(struct page *p, const char *name, uint64_t value, const char *help)
{
	family(p, name, "gauge", help);
	sample(p, none, value);
}

static void histogram(struct page *p, struct labels l, const struct histogram *h)
{
	uint64_t count = 0;

	for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
		char bound[16] = "+Inf";

		if (i < HISTOGRAM_BOUNDS)
			snprintf(bound, sizeof(bound), "%g", histogram_bounds_ms[i] / 1000.0);
		count += h->buckets[i];
		put_name(p, "_bucket", with(l, "le", bound));
		put(p, "%" PRIu64 "\n", count);
	}
	sample_ms(p, "_sum", l, h->sum_ms);
	put_name(p, "_count", l);
	put(p, "%" PRIu64 "\n", count);
}

static void put_node(struct page *p, const struct figures *f, enum health health, uint64_t now_ms)
{
	const struct node_status *node = &f->node;
	const struct identity_status *identity = &node->identity;

	family(p, "node_info", "gauge", "The node's name and version.");
	sample(p, with(label("node", node->name), "version", KILN_VERSION), 1);
	family(p, "health", "gauge", "1 for what /v1/health says.");
	for (size_t i = 0; i < HEALTHS; i++)
		sample(p, label("status", healths[i]), i == health);
	family(p, "time_seconds", "gauge", "The node's clock, as Unix time.");
	sample_ms(p, "", none, now_ms);
	family(p, "uptime_seconds", "gauge", "Since the node booted.");
	sample_ms(p, "", none, node->uptime_ms);
	family(p, "broker_uptime_seconds", "gauge", "Since every counter was last zero.");
	sample_ms(p, "", none, node->uptime_ms - MIN(f->started_ms, node->uptime_ms));
	gauge(p, "audit_failing", f->audit_fails, "1 if the last audit record was not written.");
	gauge(p, "state_size_bytes", node->state.bytes, "The state disk's size.");
	gauge(p, "state_free_bytes", node->state.free_bytes, "What is free on the state disk.");
	gauge(p, "state_warning", node->state.warning[0] != '\0',
	      "1 if kiln status warns of the state disk, as of a broken mirror.");
	family(p, "certificate_expiry_timestamp_seconds", "gauge",
	       "When the node's certificate ends, and the first of the CAs that it trusts.");
	if (identity->cert_not_after_s)
		sample(p, label("certificate", "node"), identity->cert_not_after_s);
	if (identity->ca_not_after_s)
		sample(p, label("certificate", "ca"), identity->ca_not_after_s);
}

static void put_slots(struct page *p, const char *template, const uint32_t slots[SLOT_STATES])
{
	static const char *const states[SLOT_STATES] = {
		[SLOT_WARMING] = "warming",
		[SLOT_WARM] = "warm",
		[SLOT_BUSY] = "busy",
		[SLOT_ENDING] = "ending",
	};

	for (size_t i = 0; i < SLOT_STATES; i++)
		sample(p, with(label("template", template), "state", states[i]), slots[i]);
}

static void put_pool(struct page *p, const struct node_status *node)
{
	const struct template_status *t, *end = node->templates + node->template_count;
	uint32_t removed[SLOT_STATES] = { 0 };

	gauge(p, "pool_size_bytes", node->pool_bytes, "The pool's memory.");
	gauge(p, "pool_reserved_bytes", node->reserved_bytes, "By slots in any state.");
	gauge(p, "pool_busy_bytes", node_busy_bytes(node), "By sandboxes and bakes.");
	gauge(p, "pool_queued", node->queued, "Requests that wait for a slot.");
	family(p, "pool_slots", "gauge", "Slots, by template and state.");
	for (t = node->templates; t < end; t++) {
		if (t->state != TEMPLATE_UNUSED)
			put_slots(p, t->name, t->slots);
		for (size_t i = 0; t->state == TEMPLATE_UNUSED && i < SLOT_STATES; i++)
			removed[i] += t->slots[i];
	}
	put_slots(p, "(removed)", removed);
	put_slots(p, "(saves)", node->revived);
	put_slots(p, "(users)", node->enlisted);
	family(p, "template_warm_target", "gauge", "The slots that it should have warm.");
	for (t = node->templates; t < end; t++)
		if (t->state != TEMPLATE_UNUSED)
			sample(p, label("template", t->name), t->warm_target);
	family(p, "template_failed", "gauge", "1 if it gives no working sandbox.");
	for (t = node->templates; t < end; t++)
		if (t->state != TEMPLATE_UNUSED)
			sample(p, label("template", t->name), t->state == TEMPLATE_FAILED);
}

static void put_counts(struct page *p, const struct node_counts *c)
{
	static const char *const starts[SANDBOX_STARTS] = {
		[START_WARM] = "warm", [START_RESTORE] = "restore", [START_BOOT] = "boot"
	};

	family(p, "start_duration_seconds", "histogram",
	       "From a run's or a create's arrival at the broker until it has a slot.");
	for (size_t i = 0; i < SANDBOX_STARTS; i++)
		histogram(p, label("start", starts[i]), &c->starts[i]);
	family(p, "operation_duration_seconds", "histogram", "Of those that were done.");
	for (size_t i = 0; i < TIMED_OPERATIONS; i++)
		histogram(p, label("operation", operations[i]), &c->durations[i]);
	family(p, "operations_total", "counter", "Those that were allowed, by how they ended.");
	for (size_t i = 0; i < TIMED_OPERATIONS; i++)
		for (size_t kind = 0; kind < OUTCOME_KINDS; kind++)
			sample(p,
			       with(label("operation", operations[i]), "outcome",
				    outcome_kind_name(kind)),
			       c->outcomes[i][kind]);
	family(p, "sandboxes_lost_total", "counter", "Long-lived sandboxes whose machines died.");
	sample(p, none, c->lost);
	family(p, "refusals_total", "counter", "Errors that clients got, by the API's code.");
	for (size_t code = 0; code < PROBLEM_CODES; code++)
		sample(p, label("code", problem_code_name(code)), c->tally.counts[code]);
	family(p, "handshakes_refused_total", "counter", "For their certificates, or as not TLS.");
	sample(p, none, c->tally.counts[TALLY_HANDSHAKE]);
}

enum unit {
	AS_IS,
	FROM_MS,
	FROM_MIB_MS,
	IF_STORAGE_IS_KNOWN,
	IF_LIMITED,
};

#define AT(member) offsetof(struct tenant_figures, member)

/* One with no help is of the last one's family. */
static const struct column {
	const char *name, *help;
	size_t offset;
	enum unit unit;
	const char *cause;
} columns[] = {
	{ "tenant_sandboxes", "Those that run.", AT(holds.sandboxes), .unit = AS_IS },
	{ "tenant_vcpus", "Of those that run.", AT(holds.cpus), .unit = AS_IS },
	{ "tenant_memory_bytes", "Of those that run.", AT(holds.memory_bytes), .unit = AS_IS },
	{ "tenant_paused_sandboxes", "Those on the disk.", AT(holds.paused),
	  .unit = IF_STORAGE_IS_KNOWN },
	{ "tenant_stored_bytes", "What counts against its quota.", AT(holds.stored_bytes),
	  .unit = IF_STORAGE_IS_KNOWN },
	{ "tenant_quota_bytes", "What it may store.", AT(quota_bytes), .unit = IF_LIMITED },
	{ "tenant_approvals_pending", "Those that wait.", AT(holds.approvals), .unit = AS_IS },
	{ "tenant_starts_total", "Its runs and creates.", AT(counts.starts), .unit = AS_IS },
	{ "tenant_sandbox_seconds_total", "The time for which its sandboxes have had slots.",
	  AT(counts.sandbox_ms), .unit = FROM_MS },
	{ "tenant_vcpu_seconds_total", "That time by their vCPUs, used or not.", AT(counts.cpu_ms),
	  .unit = FROM_MS },
	{ "tenant_memory_byte_seconds_total", "That time by their memory, used or not.",
	  AT(counts.memory_mib_ms), .unit = FROM_MIB_MS },
	{ "tenant_denials_total", "What its rules have refused it.",
	  AT(counts.denials[DENIED_BY_POLICY]), AS_IS, "policy" },
	{ NULL, NULL, AT(counts.denials[DENIED_BY_QUOTA]), AS_IS, "quota" },
	{ NULL, NULL, AT(counts.denials[DENIED_BY_EGRESS]), AS_IS, "egress" },
};

static void put_cell(struct page *p, const struct figures *f, const struct column *column,
		     const struct tenant_figures *row)
{
	struct labels l = label("tenant", row->name);
	uint64_t value;

	memcpy(&value, (const char *)row + column->offset, sizeof(value));
	if (column->cause)
		l = with(l, "cause", column->cause);
	if (column->unit == FROM_MS) {
		sample_ms(p, "", l, value);
	} else if (column->unit == FROM_MIB_MS) {
		put_name(p, "", l);
		put(p, "%.0f\n", (double)value * (double)MIB / 1000);
	} else if (column->unit == IF_LIMITED ? value != NO_QUOTA :
						column->unit == AS_IS || f->knows_storage) {
		sample(p, l, value);
	}
}

static void put_tenants(struct page *p, const struct figures *f)
{
	for (const struct column *c = columns; c < columns + ARRAY_LEN(columns); c++) {
		struct wire rows = { .in = cursor_of(f->tenants) };
		struct tenant_figures row;

		if (c->help)
			family(p, c->name, strstr(c->name, "_total") ? "counter" : "gauge",
			       c->help);
		while (rows.in.left > 0 && !p->error) {
			tenant_figures_fields(&rows, &row);
			if (rows.error)
				p->error = -EBADMSG;
			else
				put_cell(p, f, c, &row);
		}
	}
}

int metrics_text(const struct figures *f, enum health health, uint64_t now_ms, struct buf *out)
{
	struct page p = { .out = out };

	put_node(&p, f, health, now_ms);
	put_pool(&p, &f->node);
	put_counts(&p, &f->counts);
	put_tenants(&p, f);
	return p.error;
}
