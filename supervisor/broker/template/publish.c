#include "supervisor/broker/template/publish.h"

#include "lib/script.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/foreman.h"
#include "supervisor/broker/template/revision.h"

struct publication {
	struct revision revision;
	struct work *work; /* NULL once it is stopped */
	char layer[ITEM_ID_SIZE];
	char draft[ITEM_ID_SIZE]; /* its passing item, if it has made one */
	char named[ITEM_ID_SIZE]; /* that, or the equal version */
	struct stock stock;	  /* with no tags and no id; it borrows the record */
	uint8_t record[];
};

static void release(struct broker *b, struct change *c)
{
	const struct entry *e = catalog_get(b, ((struct publication *)c)->draft);

	if (e && e->passing)
		cache_discard(b, e->stock);
	revision_release(b, c);
}

void publish_stop(struct broker *b, struct change *c)
{
	((struct publication *)c)->work = NULL;
	change_abort(b, c);
}

static void refused(struct broker *b, struct change *c, const struct refusal *why)
{
	struct work *w = ((struct publication *)c)->work;

	if (!w)
		return;
	foreman_conclude(w->foreman, why->message);
	builds_fail(b, w, why->message, w->step_count + 1);
}

static const struct stock *find_equal(const struct broker *b, const struct publication *p)
{
	const struct sandbox_spec *spec = &p->stock.spec;

	for (const struct stock *s = library_first(b, p->revision.owner, p->revision.name); s;
	     s = library_next(b, s))
		if (strcmp(s->root_id, p->stock.root_id) == 0 && !s->entry->item.problem[0] &&
		    same_size(&s->spec, spec) && span_equal(s->spec.setup, spec->setup) &&
		    span_equal(s->spec.prepare, spec->prepare) &&
		    span_equal(s->spec.rehearse, spec->rehearse))
			return s;
	return NULL;
}

static void named(struct broker *b, struct change *c)
{
	struct publication *p = (struct publication *)c;
	const struct entry *e = catalog_get(b, p->named);
	struct work *w = p->work;

	if (revision_stops(b, &p->revision))
		return;
	if (!e) {
		change_fail(b, c, &no_memory);
		return;
	}
	foreman_conclude(w->foreman, NULL);
	list_for_each(struct build, build, &b->builds.list)
		if (build_awaits(build, w))
			build_succeed(b, build, e->stock);
	change_end(b, c);
}

/* A certificate may have been revoked since its build began. Returns whether any build is left. */
static bool permit_each(struct broker *b, struct publication *p)
{
	struct work *w = p->work;
	struct refusal why;

	list_for_each(struct build, build, &b->builds.list) {
		if (!build_awaits(build, w))
			continue;

		struct operation op = build_operation(build);

		op.kind = OPERATION_PUBLISH;
		op.item = p->named;
		if (!authorise(b->audit, b->trust, &op, &why))
			build_fail(b, build, why.message, w->step_count + 1);
	}
	return p->work;
}

/* The first build's id is a new version's. If there are too many others, the oldest are lost. */
static void give_ids(const struct broker *b, const struct work *w, struct stock *s,
		     struct tags *aliases)
{
	list_for_each(struct build, build, &b->builds.list) {
		if (build_awaits(build, w) && s->version[0])
			tags_add(aliases, build->status.id);
		else if (build_awaits(build, w))
			memcpy(s->version, build->status.id, sizeof(s->version));
	}
	tags_add_all(aliases, s->aliases);
	s->aliases = tags_span(aliases);
}

/* Unless a count was asked for, the default keeps the warm slots that it has. */
static bool give_tags(const struct broker *b, const struct work *w, const struct stock *old,
		      struct stock *s, struct tags *tags, struct refusal *obstacle)
{
	const struct stock *replaced = old;

	if (!tags_add_all(tags, old->tags) || !work_tags(b, w, tags))
		return tags_refuse(obstacle);
	s->tags = tags_span(tags);
	if (tags_have(s->tags, DEFAULT_TAG))
		replaced = library_pick(b, w->owner, w->name, DEFAULT_TAG) ?: old;
	s->warm = w->warm_is_stated ? w->size.warm : library_warm(b, replaced);
	return library_fits(b, w->owner, &s->spec, s->warm, replaced, obstacle);
}

static bool has_room(const struct broker *b, const struct work *w, const struct entry *draft,
		     struct refusal *obstacle)
{
	return library_takes(b, w->owner, w->name, obstacle) &&
	       (draft->share_bytes <= quota_room_bytes(b, w->owner, draft->item.id) ||
		quota_refuse(b, w->owner, obstacle));
}

static void begin(struct broker *b, struct change *c);

static void name(struct broker *b, struct change *c)
{
	struct publication *p = (struct publication *)c;
	const struct stock *equal = find_equal(b, p);
	const struct entry *e = equal ? equal->entry : catalog_get(b, p->draft);
	struct tags tags = { .count = 0 }, aliases = { .count = 0 };

	/* The equal one was removed, or the depot restarted, while this waited. */
	if (!e) {
		revision_release(b, c);
		change_go(b, c, begin);
		return;
	}

	struct stock s = *e->stock;

	memcpy(p->named, e->item.id, sizeof(p->named));
	if ((!equal && !has_room(b, p->work, e, &c->failure)) ||
	    !give_tags(b, p->work, e->stock, &s, &tags, &c->failure) || !permit_each(b, p)) {
		change_fail(b, c, &c->failure);
		return;
	}
	/* Some of its builds may just have been refused. */
	tags = (struct tags){ .count = 0 };
	give_tags(b, p->work, e->stock, &s, &tags, &c->failure);
	give_ids(b, p->work, &s, &aliases);
	p->work->naming = true;
	revision_write(b, &p->revision, e, &s, named);
}

static void baked(struct broker *b, struct change *c)
{
	revision_take_turn(b, (struct revision *)c, name);
}

static void linked(struct broker *b, struct change *c)
{
	struct publication *p = (struct publication *)c;
	const struct entry *e = catalog_get(b, p->draft);
	const struct recruit recruit = library_recruit(&p->stock, p->revision.owner, p->draft);

	if (revision_stops(b, &p->revision))
		return;
	if (e && !has_room(b, p->work, e, &c->failure))
		change_fail(b, c, &c->failure);
	else
		revision_bake(b, &p->revision, &recruit, baked);
}

static void begin(struct broker *b, struct change *c)
{
	struct publication *p = (struct publication *)c;
	struct depot_msg m = { DEPOT_LINK, .passing = true };

	if (change_stops(b, c) || !change_may_ask(b))
		return;
	if (find_equal(b, p)) {
		baked(b, c);
	} else if (item_begin(&m.item, ITEM_TEMPLATE, p->revision.owner, &c->failure) &&
		   stock_encode(&p->stock, &m.item.record, &c->failure)) {
		memcpy(p->draft, m.item.id, sizeof(p->draft));
		memcpy(m.source, p->layer, sizeof(m.source));
		change_ask(b, c, &m, NULL, linked);
	} else {
		change_fail(b, c, &c->failure);
	}
}

struct change *publish_start(struct broker *b, struct work *w, const struct stock *layer,
			     const struct build_msg *m, struct refusal *obstacle)
{
	struct stock s = { ITEM_TEMPLATE,
			   .spec = { w->size.cpus, w->size.memory_bytes, w->size.disk_bytes,
				     m->setup, m->prepare, m->rehearse } };
	struct span record;
	struct error err;
	struct change *c;

	memcpy(s.name, w->name, sizeof(w->name));
	if (scripts_check(&s.spec, &err) < 0) {
		refuse(obstacle, REFUSED_INVALID, "%s", err.text);
		return NULL;
	}
	if (!stock_inherit(&s, w->owner, layer, &layer->entry->item, obstacle) ||
	    !stock_encode(&s, &record, obstacle) ||
	    !(c = change_new(b, sizeof(struct publication) + record.len, w->peer.tenant, NULL,
			     begin, obstacle)))
		return NULL;

	struct publication *p = (struct publication *)c;

	revision_init(&p->revision, w->owner, w->name);
	c->release = release;
	c->refused = refused;
	p->work = w;
	memcpy(p->layer, layer->entry->item.id, sizeof(p->layer));
	memcpy(p->record, record.data, record.len);
	stock_parse(span_of(p->record, record.len), &p->stock, &err);
	return c;
}
