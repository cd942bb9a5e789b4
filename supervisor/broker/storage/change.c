#include "supervisor/broker/storage/change.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/questions.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/templates.h"

/* More would only keep more guests stopped for longer. */
#define STORING_MAX 16
/* A guest can make its save take a minute, so one tenant's must not have every place. */
#define TENANT_STORING_MAX 12
/* The rest are left to volumes, whose requests do not wait. */
#define ASKS_MAX (DEPOT_REQUESTS_MAX * 3 / 4)

static void asker_left(struct broker *b, struct pending *p)
{
	(void)b;
	(void)p;
}

void change_take_question(struct broker *b, struct change *c, const struct broker_msg *m)
{
	const struct storage_request *q = &c->storage;

	pending_add(b, &c->asker, m, asker_left);
	c->peer = m->peer;
	if (m->type == BROKER_ASK_STORAGE) {
		c->storage = m->storage;
		c->op = (struct operation){ .kind = OPERATION_STORAGE,
					    .storage = q,
					    .sandbox = q->sandbox[0] ? q->sandbox : NULL,
					    .item_name = q->name[0] ? q->name : NULL,
					    .life_ms = q->life_ms };
	} else if (m->type == BROKER_ASK_TEMPLATE) {
		c->library = m->library;
		c->library.tags = span_of(NULL, 0);
		c->op = template_operation(&c->peer, &c->library);
	} else if (m->type == BROKER_ASK_USE) {
		c->use = m->use;
		c->use.pass.signed_text = span_of(NULL, 0);
		c->op = (struct operation){ .kind = OPERATION_USE,
					    .use = &c->use,
					    .life_ms = c->use.life_ms };
	}
	c->op.peer = &c->peer;
}

struct change *change_new(struct broker *b, size_t size, const char *tenant,
			  const struct broker_msg *m, step_fn *step, struct refusal *obstacle)
{
	struct change *c = m && b->changes.count >= CHANGES_MAX ? NULL : calloc(1, size);

	if (!c) {
		refuse(obstacle, REFUSED_BUSY,
		       "the node has too many saves, resumes and removals in progress (at most %d)",
		       CHANGES_MAX);
		return NULL;
	}
	snprintf(c->peer.tenant, sizeof(c->peer.tenant), "%s", tenant);
	c->op.peer = &c->peer;
	if (m)
		change_take_question(b, c, m);
	c->step = step;
	list_append(&b->changes.list, &c->node);
	b->changes.count++;
	b->stirred = true;
	return c;
}

void change_hold(struct change *c, const char *sandbox, bool blocks)
{
	snprintf(c->sandbox, sizeof(c->sandbox), "%s", sandbox);
	c->op.sandbox = c->sandbox;
	c->blocks = blocks;
}

void change_concern(struct change *c, struct standing *standing)
{
	standing_hold(standing);
	standing_drop(&c->op.standing);
	c->op.standing = standing;
}

void change_let_go(struct broker *b, struct change *c)
{
	const struct sandbox *s =
		c->sandbox[0] ? sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox) : NULL;

	/* Its timeout or its retention may have been put off for this. */
	if (s)
		b->due_ms = MIN(b->due_ms, s->deadline_ms);
	else if (c->sandbox[0])
		b->catalog.due_ms = 0;
	c->sandbox[0] = '\0';
	b->stirred = true;
}

void change_end(struct broker *b, struct change *c)
{
	change_let_go(b, c);
	list_remove(&c->node);
	b->changes.count--;
	pending_remove(&c->asker);
	if (c->release)
		c->release(b, c);
	channel_fds_done(&c->fds);
	standing_drop(&c->op.standing);
	free(c);
}

bool change_take_asker(struct change *c)
{
	bool there = pending_is_open(&c->asker);

	pending_remove(&c->asker);
	return there;
}

static void tell_refused(struct broker *b, struct change *c, const struct refusal *why)
{
	if (change_take_asker(c))
		tell_refusal(b, c->asker.id, why);
}

void change_refuse(struct broker *b, struct change *c, const struct refusal *why)
{
	struct operation op = c->op;
	struct refusal told;

	if (c->refused) {
		c->refused(b, c, why);
		return;
	}
	op.obstacle = why;
	authorise(b->audit, b->trust, &op, &told);
	tell_refused(b, c, &told);
}

void change_fail(struct broker *b, struct change *c, const struct refusal *why)
{
	change_refuse(b, c, why);
	change_end(b, c);
}

bool change_permit(struct broker *b, struct change *c)
{
	struct refusal why;

	if (authorise(b->audit, b->trust, &c->op, &why))
		return true;
	tell_refused(b, c, &why);
	change_end(b, c);
	return false;
}

void change_abort(struct broker *b, struct change *c)
{
	c->aborted = true;
	b->stirred = true;
	if (c->interrupt)
		c->interrupt(b, c);
}

bool change_stops(struct broker *b, struct change *c)
{
	struct refusal why;

	if (!c->aborted)
		return false;
	if (c->sandbox[0])
		refuse(&why, REFUSED_NO_SANDBOX,
		       "the sandbox %s was not found: it was killed meanwhile", c->sandbox);
	else
		refuse(&why, REFUSED_CONFLICT, "the tenant is being erased");
	change_fail(b, c, &why);
	return true;
}

void change_go(struct broker *b, struct change *c, step_fn *next)
{
	c->step = next;
	next(b, c);
}

void change_due(struct broker *b, uint64_t due_ms)
{
	b->stored_due_ms = MIN(b->stored_due_ms, due_ms);
}

bool change_may_ask(struct broker *b)
{
	return b->catalog.listed && b->depot.count < ASKS_MAX;
}

static void answered(struct broker *b, struct depot_ask *ask, const struct item *item,
		     struct channel_fds *fds, const struct refusal *obstacle)
{
	struct change *c = container_of(ask, struct change, ask);

	c->asking = false;
	c->storing_bytes = 0;
	c->failed = !item;
	if (!item)
		c->failure = *obstacle;
	c->fds = *fds;
	fds->count = 0;
	c->step(b, c);
}

bool change_ask(struct broker *b, struct change *c, struct depot_msg *m,
		const struct channel_fds *fds, step_fn *next)
{
	channel_fds_done(&c->fds);
	c->ask.done = answered;
	c->ask.cause = DEPOT_BROKEN;
	c->step = next;
	c->asking = depot_ask(b, &c->ask, m, fds, &c->failure);
	c->failed = !c->asking;
	if (c->failed) {
		c->storing_bytes = 0;
		b->stirred = true;
	}
	return c->asking;
}

bool change_has_turn(struct broker *b, struct change *c, uint64_t bytes)
{
	uint64_t others_bytes = 0;
	uint32_t storing = 0, own = 0;

	if (!change_may_ask(b))
		return false;
	list_for_each(struct depot_ask, ask, &b->depot.asks) {
		const struct change *other = container_of(ask, struct change, ask);

		if (ask->done != answered || other->storing_bytes == 0)
			continue;
		storing++;
		if (strcmp(ask->tenant, c->peer.tenant) != 0)
			continue;
		own++;
		others_bytes += other->storing_bytes;
	}
	if (storing >= STORING_MAX || own >= TENANT_STORING_MAX ||
	    (others_bytes > 0 && others_bytes + bytes > quota_room_bytes(b, c->peer.tenant, "")))
		return false;
	c->storing_bytes = bytes;
	return true;
}

bool change_has_status(struct broker *b, struct change *c)
{
	/* The answer to a question already asked is too old. */
	c->status_token = c->status_token ?: b->asked + 1;
	if (b->answered < c->status_token && b->asked == b->answered)
		questions_ask_core(b);
	return b->answered >= c->status_token;
}

struct change *change_of(const struct broker *b, const char *sandbox)
{
	struct change *found = NULL;

	list_for_each(struct change, c, &b->changes.list)
		if (strcmp(c->sandbox, sandbox) == 0 && (!found || c->kills))
			found = c;
	return found;
}

struct change *change_needing(const struct broker *b, const char *item, const struct change *but)
{
	list_for_each(struct change, c, &b->changes.list)
		if (c != but && strcmp(c->item, item) == 0)
			return c;
	return NULL;
}

bool change_replaces(const struct broker *b, const char *item)
{
	list_for_each(struct change, c, &b->changes.list)
		if (c->replaces && strcmp(c->item, item) == 0)
			return true;
	return false;
}

bool change_defers_for(struct broker *b, const struct broker_msg *m, const struct entry *e,
		       struct refusal *obstacle)
{
	if (!change_replaces(b, e->item.id))
		return false;
	refuse(obstacle, REFUSED_BUSY, "the checkpoint %s is being replaced", e->name);
	return later_ask(b, m, "", obstacle);
}

void changes_tend(struct broker *b)
{
	list_for_each(struct change, c, &b->changes.list)
		if (!c->asking)
			c->step(b, c);
}

static void do_nothing(struct broker *b, struct change *c)
{
	(void)b;
	(void)c;
}

void changes_done(struct broker *b)
{
	list_for_each(struct change, c, &b->changes.list)
		c->step = do_nothing;
	depot_link_replace(b, -1);
	list_for_each(struct change, c, &b->changes.list)
		change_end(b, c);
}
