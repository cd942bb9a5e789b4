#include "supervisor/broker/meters.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/access/docket.h"
#include "supervisor/broker/storage/quota.h"

struct meters *meters_new(void)
{
	struct meters *m = calloc(1, sizeof(*m));

	if (!m)
		return NULL;
	m->started_ms = monotonic_ms();
	memcpy(m->others.name, FIGURES_OTHER_TENANTS, sizeof(FIGURES_OTHER_TENANTS));
	m->others.quota_bytes = NO_QUOTA;
	return m;
}

/* It lasts until the next call. */
static struct tenant_figures *row_of(struct meters *m, const char *tenant)
{
	size_t at = 0;

	for (size_t end = m->tenant_count; at < end;) {
		size_t middle = at + (end - at) / 2;

		if (strcmp(m->tenants[middle].name, tenant) < 0)
			at = middle + 1;
		else
			end = middle;
	}
	if (at < m->tenant_count && strcmp(m->tenants[at].name, tenant) == 0)
		return &m->tenants[at];
	if (m->tenant_count == FIGURES_TENANTS_MAX)
		return &m->others;

	struct tenant_figures *row = &m->tenants[at];

	memmove(row + 1, row, (m->tenant_count++ - at) * sizeof(*row));
	*row = (struct tenant_figures){ .quota_bytes = NO_QUOTA };
	snprintf(row->name, sizeof(row->name), "%.*s", TENANT_NAME_MAX, tenant);
	return row;
}

void meters_start(struct meters *m, const struct standing *s, enum sandbox_start start,
		  uint64_t waited_ms)
{
	if (!m || s->kind == STANDING_HELPER)
		return;
	histogram_add(&m->counts.starts[start], waited_ms);
	row_of(m, s->maker.tenant)->counts.starts++;
}

void meters_settle(struct meters *m, struct standing *s)
{
	if (!m)
		return;

	/* The last broker's have not been metered here. */
	uint64_t now_ms = monotonic_ms(), ms = now_ms - MAX(s->metered_ms, m->started_ms);
	struct tenant_counts *counts = &row_of(m, s->maker.tenant)->counts;

	s->metered_ms = now_ms;
	counts->sandbox_ms += ms;
	counts->cpu_ms += ms * s->cpus;
	counts->memory_mib_ms += ms * (s->memory_bytes / MIB);
}

void meters_outcome(struct meters *m, const struct outcome *o)
{
	enum timed_operation timed = o->is_run			 ? TIMED_RUN :
				     o->action == USE_EXEC	 ? TIMED_EXEC :
				     o->action == USE_FILE_READ	 ? TIMED_FILE_READ :
				     o->action == USE_FILE_WRITE ? TIMED_FILE_WRITE :
								   TIMED_OPERATIONS;

	if (!m || timed == TIMED_OPERATIONS)
		return;
	m->counts.outcomes[timed][o->kind]++;
	if (o->kind == OUTCOME_DONE)
		histogram_add(&m->counts.durations[timed], o->duration_ms);
}

void meters_refusal(struct meters *m, const struct operation *op, enum refusal_reason reason)
{
	bool by_policy = reason == REFUSED_BY_POLICY || reason == REFUSED_NOT_APPROVED;
	bool by_quota = reason == REFUSED_OVER_SHARE || reason == REFUSED_OVER_QUOTA;
	enum denial_kind kind = op->kind == OPERATION_EGRESS ? DENIED_BY_EGRESS :
				by_policy		     ? DENIED_BY_POLICY :
				by_quota		     ? DENIED_BY_QUOTA :
							       DENIAL_KINDS;

	if (m && kind != DENIAL_KINDS && tenant_name_is_sound(op->peer->tenant))
		row_of(m, op->peer->tenant)->counts.denials[kind]++;
}

void meters_loss(struct meters *m)
{
	if (m)
		m->counts.lost++;
}

void meters_hear(struct broker *b, const struct broker_msg *m)
{
	struct tally more;

	if (!b->meters || wire_decode(tally_fields, &more, m->body) < 0)
		return;
	for (size_t i = 0; i < TALLY_KINDS; i++)
		b->meters->counts.tally.counts[i] += more.counts[i];
}

void meters_survey(struct broker *b)
{
	struct meters *m = b->meters;
	struct tenant_holdings *holds;

	m->others.holds = (struct tenant_holdings){ 0 };
	for (size_t i = 0; i < m->tenant_count; i++)
		m->tenants[i].holds = m->others.holds;
	list_for_each(struct standing, s, &b->standings) {
		meters_settle(m, s);
		holds = &row_of(m, s->maker.tenant)->holds;
		holds->sandboxes++;
		holds->cpus += s->cpus;
		holds->memory_bytes += s->memory_bytes;
	}
	list_for_each(struct entry, e, &b->catalog.entries) {
		holds = &row_of(m, e->item.tenant)->holds;
		holds->stored_bytes += entry_charge_bytes(e);
		holds->paused += e->item.kind == ITEM_PAUSED && entry_is_shown(e);
	}
	list_for_each(struct matter, matter, &approvals_docket(b)->matters)
		if (matter->open && matter->approval.state == APPROVAL_PENDING)
			row_of(m, matter->approval.tenant)->holds.approvals++;
	for (size_t i = 0; i < m->tenant_count; i++)
		m->tenants[i].quota_bytes = quota_of(b, m->tenants[i].name);
}
