#include "supervisor/broker/template/warmth.h"

#include "supervisor/broker/template/library.h"

/* What the pool was last told of a version. Its scripts never change. */
struct warmth {
	struct list node;
	char item[ITEM_ID_SIZE];
	struct template_size size;
};

static struct warmth *told_of(const struct broker *b, const char *item)
{
	list_for_each(struct warmth, w, &b->library.warm)
		if (strcmp(w->item, item) == 0)
			return w;
	return NULL;
}

static void tell_pool(struct broker *b, const struct stock *s, const struct template_size *size)
{
	struct recruit r = library_recruit(s, s->entry->item.tenant, s->entry->item.id);

	r.spec.cpus = size->cpus;
	r.spec.memory_bytes = size->memory_bytes;
	r.spec.disk_bytes = size->disk_bytes;
	enlist_keep_warm(b, &r, size->warm);
}

static void withdraw_outdated(struct broker *b, struct warmth *w)
{
	const struct entry *e = catalog_get(b, w->item);
	const struct stock *s = e && !e->item.problem[0] ? e->stock : NULL;

	if (s && library_warm(b, s) > 0 && same_size(&s->spec, &w->size))
		return;
	w->size.warm = 0;
	if (s)
		tell_pool(b, s, &w->size);
	else
		enlist_dismiss(b, w->item);
	list_remove(&w->node);
	free(w);
}

static void ask_for(struct broker *b, const struct stock *s)
{
	struct warmth *w = told_of(b, s->entry->item.id);

	if (!w && (w = calloc(1, sizeof(*w)))) {
		memcpy(w->item, s->entry->item.id, sizeof(w->item));
		list_append(&b->library.warm, &w->node);
	}
	if (!w || w->size.warm == s->warm)
		return;
	w->size = (struct template_size){ s->spec.cpus, s->spec.memory_bytes, s->spec.disk_bytes,
					  s->warm };
	tell_pool(b, s, &w->size);
}

void warmth_tend(struct broker *b)
{
	if (!b->catalog.versions_changed || !b->catalog.listed)
		return;
	b->catalog.versions_changed = false;
	list_for_each(struct warmth, w, &b->library.warm)
		withdraw_outdated(b, w);
	list_for_each(struct stock, s, &b->catalog.versions)
		if (library_warm(b, s) > 0)
			ask_for(b, s);
}

void warmth_done(struct broker *b)
{
	list_for_each(struct warmth, w, &b->library.warm)
		free(w);
	list_init(&b->library.warm);
}
