#include "supervisor/broker/audit/allowance.h"

#include "lib/clock.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/audit/traffic.h"
#include "supervisor/broker/policy/standing.h"

#define REGAINED_MS (ALLOWANCE_REGAINED_HOURS * 3600 * 1000ULL)
#define RECORD_COST_MS (1000 / ALLOWANCE_RECORDS_PER_S)
/* Of the records whose repeats one family has counted at a time. Others are each written. */
#define REPEATS_BYTES_MAX (32 * KIB)
#define BURST_MS ((uint64_t)ALLOWANCE_BURST_RECORDS * RECORD_COST_MS)
/* For each list of names in a sum of traffic. */
#define NAMES_BYTES_MIN 272
#define NAMES_BYTES_MAX (16 * KIB)

struct allowance {
	struct list node;
	struct standing *eldest; /* held */
	uint64_t paid_ms;	 /* when its rate will have paid for the records so far */
	uint64_t regained_ms;
	uint64_t output_bytes;
	/* The rest is since its counts were last recorded. */
	uint64_t due_ms;
	json_t *repeats; /* a count for each record's text */
	size_t repeats_bytes;
	bool charged, told_spent;
	uint64_t omitted;
	struct refusal spent;
	struct traffic traffic;
};

static struct allowance *allowance_of(struct broker *b, struct standing *s)
{
	while (s->parent)
		s = s->parent;
	list_for_each(struct allowance, a, &b->allowances)
		if (a->eldest == s)
			return a;

	struct allowance *a = malloc(sizeof(*a));
	uint64_t now_ms = monotonic_ms();

	if (!a)
		return NULL;
	*a = (struct allowance){ .eldest = standing_hold(s),
				 .regained_ms = now_ms,
				 .due_ms = now_ms + ALLOWANCE_REPEAT_MS };
	list_append(&b->allowances, &a->node);
	return a;
}

/* A count that cannot be written is lost: the log's trouble is told when it refuses an operation. */
static void record_count(struct broker *b, struct allowance *a, json_t *taken)
{
	cleanup_json json_t *record = taken;
	struct error err;

	if (record && audit_record(b->audit, record, &err) == 0)
		a->eldest->recorded_bytes += b->audit->last_bytes;
}

static json_t *family_record(const struct standing *s, const char *action, const char *outcome)
{
	return json_pack("{s:s,s:s,s:s,s:s,s:s*}", "tenant", s->maker.tenant, "action", action,
			 "outcome", outcome, "sandbox", s->sandbox, "task",
			 s->task[0] ? s->task : NULL);
}

static void record_omitted(struct broker *b, struct allowance *a)
{
	json_t *record = family_record(a->eldest, "flood", "refused");

	json_object_set_new(record, "reason", json_string(a->spent.message));
	json_object_set_new(record, "omitted", json_integer((json_int_t)a->omitted));
	record_count(b, a, record);
	a->omitted = 0;
}

static bool has_traffic(const struct allowance *a)
{
	return a->traffic.actions.by_name || a->traffic.omitted > 0;
}

static void record_traffic(struct broker *b, struct allowance *a)
{
	json_t *record = family_record(a->eldest, "traffic", "allowed");

	traffic_take(&a->traffic, record);
	record_count(b, a, record);
}

static uint64_t total_bytes(const struct broker *b)
{
	return b->audit->file_bytes_max * (AUDIT_OLD_FILES + 1) / ALLOWANCE_PARTS;
}

static bool has_room(const struct broker *b, const struct allowance *a, uint64_t now_ms,
		     struct refusal *refusal)
{
	if (a->eldest->recorded_bytes >= total_bytes(b))
		return refuse(refusal, REFUSED_OVER_SHARE,
			      "the sandbox, with its children, has caused its %llu KiB of audit "
			      "records, which it regains over %d hours; `audit: light` needs fewer",
			      total_bytes(b) / KIB, ALLOWANCE_REGAINED_HOURS);
	return a->paid_ms < now_ms + BURST_MS ||
	       refuse(refusal, REFUSED_OVER_SHARE,
		      "the sandbox, with its children, causes over %d audit records a second",
		      ALLOWANCE_RECORDS_PER_S);
}

enum allowance_verdict allowance_ask(struct broker *b, struct standing *s, const char *text,
				     struct refusal *refusal)
{
	struct allowance *a = allowance_of(b, s);

	if (!a) {
		refuse_no_memory(refusal);
		return ALLOWANCE_SPENT;
	}

	json_t *count = text ? json_object_get(a->repeats, text) : NULL;

	if (count) {
		json_integer_set(count, json_integer_value(count) + 1);
		return ALLOWANCE_REPEATED;
	}
	if (has_room(b, a, monotonic_ms(), refusal))
		return ALLOWANCE_GRANTED;
	a->spent = *refusal;
	a->omitted++;
	if (!a->told_spent)
		record_omitted(b, a);
	a->told_spent = true;
	return ALLOWANCE_SPENT;
}

bool allowance_sums_up(struct broker *b, struct standing *s, const json_t *record, const char *text)
{
	struct allowance *a = allowance_of(b, s);

	if (!a || json_object_get(a->repeats, text) ||
	    (a->eldest->recorded_bytes < total_bytes(b) / 2 &&
	     a->paid_ms < monotonic_ms() + BURST_MS / 2))
		return false;

	/* So that the sums cost less than is regained meanwhile. */
	uint64_t names_bytes = total_bytes(b) / (REGAINED_MS / ALLOWANCE_REPEAT_MS) / 3;

	traffic_add(&a->traffic, record, MIN(MAX(names_bytes, NAMES_BYTES_MIN), NAMES_BYTES_MAX));
	a->charged = true;
	return true;
}

void allowance_charge(struct broker *b, struct standing *s, const char *text)
{
	struct allowance *a = allowance_of(b, s);

	if (!a)
		return;
	a->charged = true;
	a->eldest->recorded_bytes += b->audit->last_bytes;
	a->paid_ms = MAX(a->paid_ms, monotonic_ms()) + RECORD_COST_MS;
	if (!text || strlen(text) > REPEATS_BYTES_MAX - a->repeats_bytes)
		return;
	a->repeats = a->repeats ?: json_object();
	if (json_object_set_new(a->repeats, text, json_integer(0)) == 0)
		a->repeats_bytes += strlen(text);
}

bool allowance_keeps_output(struct broker *b, struct standing *child, size_t bytes)
{
	struct allowance *a = allowance_of(b, child);

	if (!a || bytes > ALLOWANCE_OUTPUT_BYTES - a->output_bytes)
		return false;
	a->output_bytes += bytes;
	return true;
}

static void record_counts(struct broker *b, struct allowance *a)
{
	const char *text;
	json_t *count;

	json_object_foreach(a->repeats, text, count) {
		json_t *record = json_integer_value(count) > 0 ?
					 json_loads(text, JSON_ALLOW_NUL, NULL) :
					 NULL;

		json_object_set(record, "repeats", count);
		record_count(b, a, record);
	}
	json_decref(a->repeats);
	a->repeats = NULL;
	a->repeats_bytes = 0;
	if (has_traffic(a))
		record_traffic(b, a);
	if (a->omitted > 0)
		record_omitted(b, a);
	a->told_spent = false;
}

static void allowance_free(struct allowance *a)
{
	list_remove(&a->node);
	standing_drop(&a->eldest);
	json_decref(a->repeats);
	traffic_take(&a->traffic, NULL);
	free(a);
}

static void settle(struct broker *b, struct allowance *a, uint64_t now_ms)
{
	uint64_t passed_ms = MIN(now_ms - MIN(now_ms, a->regained_ms), REGAINED_MS);
	uint64_t regained = total_bytes(b) / KIB * passed_ms / (REGAINED_MS / KIB);
	struct standing *s = a->eldest;
	struct refusal unkept;

	record_counts(b, a);
	s->recorded_bytes -= MIN(s->recorded_bytes, regained);
	a->output_bytes -= MIN(a->output_bytes, regained);
	a->regained_ms = now_ms;
	a->due_ms = now_ms + ALLOWANCE_REPEAT_MS;
	/* If this fails, the next broker forgets a minute's records. */
	if (s->serial && a->charged)
		standing_keep(b, s, &unkept);
	a->charged = false;
}

uint64_t allowances_tend(struct broker *b, uint64_t now_ms)
{
	uint64_t due_ms = NEVER;

	list_for_each(struct allowance, a, &b->allowances) {
		const struct standing *s = a->eldest;
		bool is_due = now_ms >= a->due_ms;

		if (is_due || (!s->serial && (a->repeats || a->omitted > 0 || has_traffic(a))))
			settle(b, a, now_ms);
		if (s->holders == 1 || (is_due && s->recorded_bytes + a->output_bytes == 0))
			allowance_free(a);
		else
			due_ms = MIN(due_ms, a->due_ms);
	}
	return due_ms;
}

void allowances_done(struct broker *b)
{
	list_for_each(struct allowance, a, &b->allowances)
		allowance_free(a);
}
