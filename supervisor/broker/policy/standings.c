/* The life of a standing: expected, given a slot, handed to core, reviewed, and left. */
#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/deeds.h"
#include "supervisor/broker/policy/labels.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/tell.h"

#define ORPHANED "its parent has ended"

struct standing *standing_of_slot(const struct broker *b, uint64_t serial)
{
	/* Runs are the newest, and are asked for most. */
	for (struct list *at = b->standings.prev; at != &b->standings; at = at->prev)
		if (container_of(at, struct standing, node)->serial == serial)
			return container_of(at, struct standing, node);
	return NULL;
}

struct standing *standing_of_sandbox(const struct broker *b, const char *id)
{
	list_for_each(struct standing, s, &b->standings)
		if (strcmp(s->sandbox, id) == 0)
			return s;
	return NULL;
}

void standing_expect(struct broker *b, struct standing *s)
{
	list_append(&b->expected, &s->node);
}

static void make_room(struct broker *b, struct standing *s)
{
	list_remove(&s->node);
	s->let_in = s->waits = false;
	b->fairness.freed = true;
}

void standing_withdraw(struct broker *b, struct standing *s)
{
	if (s && !s->serial && !list_empty(&s->node))
		make_room(b, s);
}

/* A long-lived one has a deadline of its own, which life.c keeps within the limit. */
static void watch_lifetime(struct broker *b, const struct standing *s)
{
	if (s->kind == STANDING_RUN)
		b->lives.due_ms = MIN(b->lives.due_ms, admission_limit_ms(b, s, NULL));
}

void standing_begin(struct broker *b, struct standing *s, uint64_t serial, const char *sandbox)
{
	list_remove(&s->node);
	list_append(&b->standings, &standing_hold(s)->node);
	s->let_in = s->waits = false;
	s->serial = serial;
	s->metered_ms = monotonic_ms();
	s->since_ms = s->since_ms ?: s->metered_ms;
	snprintf(s->sandbox, sizeof(s->sandbox), "%s", sandbox);
	watch_lifetime(b, s);
}

bool standing_keep(struct broker *b, struct standing *s, struct refusal *obstacle)
{
	static struct core_msg m = { .type = CORE_STANDING };

	if (!s->serial)
		return true;

	cleanup_close int sealed = standing_seal(s);

	if (sealed < 0)
		return refuse(obstacle, REFUSED_BUSY, "store the sandbox's standing: %s",
			      strerror(-sealed));
	m.slot.serial = s->serial;
	tell_core(b, &m, &(struct channel_fds){ { sealed }, 1 });
	return true;
}

void standing_leave(struct broker *b, struct standing *s)
{
	if (!s || !s->serial)
		return;
	s->serial = 0;
	meters_settle(b->meters, s);
	if (s->kind == STANDING_LASTING)
		endings_tell(b, s, "");
	approvals_drop_sandbox(b, s->sandbox);
	b->lives.bereft |= s->is_parent;
	make_room(b, s);
	standing_drop(&s);
}

static struct sandbox *sandbox_of(struct broker *b, const struct standing *standing)
{
	struct list *tables[] = { &b->sandboxes, &b->starting };

	for (size_t i = 0; standing->kind == STANDING_LASTING && i < ARRAY_LEN(tables); i++)
		list_for_each(struct sandbox, s, tables[i])
			if (s->standing == standing)
				return s;
	return NULL;
}

static void record_end(struct broker *b, struct standing *s, const char *why)
{
	const struct peer owner = peer_of_tenant(s->maker.tenant);
	const struct operation op = { .kind = OPERATION_END,
				      .peer = &owner,
				      .template = s->template,
				      .sandbox = s->sandbox,
				      .standing = s,
				      .detail = why };
	struct refusal never;

	authorise(b->audit, b->trust, &op, &never);
	endings_tell(b, s, why);
}

void standing_end(struct broker *b, struct standing *s, const char *why)
{
	struct sandbox *lasting = sandbox_of(b, s);

	if (lasting) {
		life_end_unasked(b, lasting, why);
	} else if (s->serial) {
		record_end(b, s, why);
		life_end_slot(b, s->serial);
		standing_leave(b, s);
	}
}

static void review(struct broker *b, struct standing *s)
{
	struct refusal why;

	if (!admission_lets_stay(b, s, &why)) {
		standing_end(b, s, why.message);
		return;
	}
	watch_lifetime(b, s);
	labels_review(b, s);
}

void standings_review(struct broker *b, const char *tenant)
{
	list_for_each(struct standing, s, &b->standings)
		if (!tenant || strcmp(s->maker.tenant, tenant) == 0)
			review(b, s);
	list_for_each(struct sandbox, s, &b->sandboxes)
		if (!tenant || sandbox_belongs(s, tenant))
			life_review(b, s);
	queue_review_standings(b);
	approvals_review(b);
	b->fairness.freed = true;
	links_review(b, tenant);
	deeds_review(b, tenant);
}

void standings_adopt(struct broker *b, uint64_t serial, const struct channel_fds *fds)
{
	cleanup_standing struct standing *s = standing_unseal(fds->fd[0]);

	if (!s || (fds->count > 1 && !(s->wish = wish_unseal(fds->fd[1])))) {
		log_line("a sandbox's standing cannot be read, so it is ended");
		life_end_slot(b, serial);
		return;
	}
	s->serial = serial;
	list_append(&b->standings, &standing_hold(s)->node);
	b->lives.adopting = true;
}

void standings_ended(struct broker *b, uint64_t serial, const char *why)
{
	struct standing *s = standing_of_slot(b, serial);
	const struct sandbox *lasting = s && why[0] ? sandbox_of(b, s) : NULL;

	/* If our word that it is kept is on its way, core will answer that with CORE_GONE. */
	if (s && why[0] && !(lasting && lasting->lease < 0))
		standing_end(b, s, why);
	else if (!lasting)
		standing_leave(b, s);
}

void standings_lost(struct broker *b, int standing_fd, const char *why)
{
	cleanup_standing struct standing *s = standing_unseal(standing_fd);

	if (!s)
		return;
	record_end(b, s, why);
	if (s->kind == STANDING_LASTING)
		endings_remember(s, why);
}

static void end_orphans(struct broker *b)
{
	while (b->lives.bereft) {
		b->lives.bereft = false;
		list_for_each(struct standing, s, &b->standings)
			if (s->parent_serial && !(s->parent && s->parent->serial))
				standing_end(b, s, ORPHANED);
	}
}

void standings_adopted(struct broker *b)
{
	if (!b->lives.adopting)
		return;
	b->lives.adopting = false;
	list_for_each(struct standing, s, &b->standings) {
		if (s->parent_serial)
			s->parent = standing_hold(standing_of_slot(b, s->parent_serial));
		if (s->parent)
			s->parent->is_parent = true;
	}
	b->lives.bereft = true;
	end_orphans(b);
	standings_review(b, NULL);
}

static void end_overdue(struct broker *b, uint64_t now_ms)
{
	struct refusal why;

	b->lives.due_ms = NEVER;
	list_for_each(struct standing, s, &b->standings) {
		uint64_t due_ms = s->kind == STANDING_RUN ? admission_limit_ms(b, s, &why) : NEVER;

		if (due_ms <= now_ms)
			standing_end(b, s, why.message);
		else
			b->lives.due_ms = MIN(b->lives.due_ms, due_ms);
	}
}

uint64_t standings_tend(struct broker *b)
{
	bool changed = b->lives.bereft;

	if (b->lives.adopting)
		return NEVER;
	if (b->lives.due_ms != NEVER && monotonic_ms() >= b->lives.due_ms)
		end_overdue(b, monotonic_ms());
	if (b->lives.bereft) {
		end_orphans(b);
		queue_review_standings(b);
	}
	while (b->fairness.freed) {
		b->fairness.freed = false;
		b->stirred |= b->changes.count > 0;
		changed |= queue_let_in(b);
	}
	return changed ? 0 : b->lives.due_ms;
}

void standings_done(struct broker *b)
{
	list_for_each(struct standing, s, &b->standings) {
		struct standing *held = s;

		list_remove(&s->node);
		standing_drop(&held);
	}
}
