#include "supervisor/broker/template/revision.h"

#include <stdio.h>

void revision_init(struct revision *r, const char *owner, const char *reference)
{
	list_init(&r->node);
	snprintf(r->owner, sizeof(r->owner), "%.*s", TENANT_NAME_MAX, owner);
	reference_split(reference, r->name);
	r->change.release = revision_release;
}

void revision_release(struct broker *b, struct change *c)
{
	struct revision *r = (struct revision *)c;

	if (r->baking)
		enlist_cancel(b, r->baking);
	r->baking = NULL;
	list_remove(&r->node);
	b->stirred = true;
}

bool revision_stops(struct broker *b, struct revision *r)
{
	struct change *c = &r->change;

	if (c->aborted || !c->failed)
		return change_stops(b, c);
	change_fail(b, c, &c->failure);
	return true;
}

static void amend(struct broker *b, struct change *c, const struct entry *e, const struct stock *s,
		  step_fn *next)
{
	struct depot_msg m = { .type = DEPOT_AMEND, .item = e->item };

	if (stock_encode(s, &m.item.record, &c->failure)) {
		change_ask(b, c, &m, NULL, next);
		return;
	}
	c->failed = true;
	change_go(b, c, next);
}

void revision_write(struct broker *b, struct revision *r, const struct entry *e, struct stock *s,
		    step_fn *next)
{
	for (const struct stock *other = library_first(b, r->owner, r->name); other;
	     other = library_next(b, other))
		s->serial = MAX(s->serial, other->serial + 1);
	amend(b, &r->change, e, s, next);
}

static bool is_first(const struct broker *b, const struct revision *r)
{
	list_for_each(struct revision, other, &b->library.turns)
		if (strcmp(other->name, r->name) == 0 && strcmp(other->owner, r->owner) == 0)
			return other == r;
	return false;
}

static void tidy(struct broker *b, struct change *c)
{
	struct revision *r = (struct revision *)c;
	struct tags tags;

	if (revision_stops(b, r) || !is_first(b, r) || !change_may_ask(b))
		return;
	for (const struct stock *s = library_first(b, r->owner, r->name); s && !r->untidy;
	     s = library_next(b, s)) {
		struct stock struck = *s;

		library_tags(b, s, &tags);
		struck.tags = tags_span(&tags);
		if (struck.tags.len < s->tags.len) {
			amend(b, c, s->entry, &struck, tidy);
			return;
		}
	}
	change_go(b, c, r->in_turn);
}

void revision_take_turn(struct broker *b, struct revision *r, step_fn *next)
{
	r->in_turn = next;
	list_append(&b->library.turns, &r->node);
	change_go(b, &r->change, tidy);
}

static void baked(struct broker *b, void *owner, const char *problem)
{
	struct revision *r = owner;

	r->baking = NULL;
	r->change.failed = problem != NULL;
	if (problem)
		refuse(&r->change.failure, REFUSED_INVALID, "the template does not start: %s",
		       problem);
	b->stirred = true;
}

static void await_bake(struct broker *b, struct change *c)
{
	struct revision *r = (struct revision *)c;

	if (!revision_stops(b, r) && !r->baking)
		change_go(b, c, r->in_turn);
}

void revision_bake(struct broker *b, struct revision *r, const struct recruit *recruit,
		   step_fn *next)
{
	r->in_turn = next;
	r->baking = enlist_bake(b, recruit, baked, r);
	r->change.failed = !r->baking;
	if (!r->baking)
		refuse_no_memory(&r->change.failure);
	change_go(b, &r->change, await_bake);
}
