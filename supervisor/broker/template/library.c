#include "supervisor/broker/template/library.h"

#include <stdio.h>

#include "supervisor/broker/save/checkpoint.h"

const char *reference_split(const char *reference, char name[TEMPLATE_REF_SIZE])
{
	size_t len = strcspn(reference, ":");

	snprintf(name, TEMPLATE_REF_SIZE, "%.*s", (int)len, reference);
	return reference[len] ? reference + len + 1 : NULL;
}

static struct stock *first_from(const struct broker *b, const struct list *at, const char *owner,
				const char *name)
{
	for (; at != &b->catalog.versions; at = at->next) {
		struct stock *s = container_of(at, struct stock, node);
		int order = strcmp(s->name, name);

		if (order > 0)
			break;
		if (order == 0 && stock_is_of(s, owner) && entry_is_shown(s->entry))
			return s;
	}
	return NULL;
}

struct stock *library_first(const struct broker *b, const char *owner, const char *name)
{
	return first_from(b, b->catalog.versions.next, owner, name);
}

struct stock *library_next(const struct broker *b, const struct stock *s)
{
	return first_from(b, s->node.next, s->entry->item.tenant, s->name);
}

struct stock *library_pick(const struct broker *b, const char *owner, const char *name,
			   const char *which)
{
	struct stock *tagged = NULL;

	for (struct stock *s = library_first(b, owner, name); s; s = library_next(b, s)) {
		if (strcmp(s->version, which) == 0 || tags_have(s->aliases, which))
			return s;
		if (tags_have(s->tags, which) && (!tagged || s->serial > tagged->serial))
			tagged = s;
	}
	return tagged;
}

struct stock *library_own(const struct broker *b, const char *owner, const char *reference,
			  struct refusal *obstacle)
{
	char name[TEMPLATE_REF_SIZE];
	const char *which = reference_split(reference, name) ?: DEFAULT_TAG;
	struct stock *s = library_pick(b, owner, name, which);

	if (s || !catalog_is_ready(b, obstacle))
		return s;
	if (library_first(b, owner, name))
		refuse(obstacle, REFUSED_NO_TEMPLATE,
		       "the template %s has no tag or version \"%s\"; `kiln template ls` shows them",
		       name, which);
	else
		refuse(obstacle, REFUSED_NO_TEMPLATE, "the template %s was not found", name);
	return NULL;
}

struct stock *library_find(const struct broker *b, const char *tenant, const char *reference,
			   struct refusal *obstacle)
{
	char name[TEMPLATE_REF_SIZE];

	reference_split(reference, name);
	return library_own(b, library_first(b, tenant, name) ? tenant : SHARED_TENANT, reference,
			   obstacle);
}

struct recruit library_recruit(const struct stock *s, const char *owner, const char *item)
{
	struct recruit r = { .spec = s->spec };

	snprintf(r.name, sizeof(r.name), "%.*s", TEMPLATE_NAME_SIZE - 1, s->name);
	snprintf(r.tenant, sizeof(r.tenant), "%s", strcmp(owner, SHARED_TENANT) ? owner : "");
	snprintf(r.item, sizeof(r.item), "%s", item);
	memcpy(r.root_id, s->root_id, sizeof(r.root_id));
	return r;
}

bool library_resolve(struct broker *b, const char *tenant, const char *reference,
		     struct recruit *out, struct refusal *obstacle)
{
	const struct stock *s = library_find(b, tenant, reference, obstacle);

	if (!s || !entry_is_whole(s->entry, obstacle))
		return false;
	*out = library_recruit(s, s->entry->item.tenant, s->entry->item.id);
	return true;
}

void library_tags(const struct broker *b, const struct stock *s, struct tags *out)
{
	const char *tag;

	out->count = out->len = 0;
	for (struct cursor rest = cursor_of(s->tags); cursor_string(&rest, &tag) == 0;)
		if (library_pick(b, s->entry->item.tenant, s->name, tag) == s)
			tags_add(out, tag);
}

uint32_t library_warm(const struct broker *b, const struct stock *s)
{
	struct tags tags;

	if (s->warm == 0 || s->entry->item.problem[0])
		return 0;
	library_tags(b, s, &tags);
	return tags.count > 0 ? s->warm : 0;
}

bool library_fits(const struct broker *b, const char *owner, const struct sandbox_spec *spec,
		  uint32_t warm, const struct stock *replaced, struct refusal *obstacle)
{
	struct recruit new = library_recruit(&(struct stock){ .spec = *spec }, owner, ""), old;

	if (replaced)
		old = library_recruit(replaced, owner, replaced->entry->item.id);
	return enlist_fits(b, &new, warm, replaced ? &old : NULL, obstacle);
}

bool library_takes(const struct broker *b, const char *owner, const char *name,
		   struct refusal *obstacle)
{
	uint32_t count = 0;

	if (strlen(name) >= TEMPLATE_NAME_SIZE)
		return item_name_is_sound("", obstacle);
	if (!item_name_is_sound(name, obstacle))
		return false;
	if (enlist_configured(b, name))
		return refuse(obstacle, REFUSED_CONFLICT,
			      "%s is the name of one of the node's own templates; choose another",
			      name);
	if (catalog_find(b, owner, ITEM_CHECKPOINT, name) ||
	    checkpoint_is_being_named(b, owner, name))
		return refuse(obstacle, REFUSED_CONFLICT,
			      "%s is the name of a checkpoint; remove that, or choose another",
			      name);
	list_for_each(struct stock, s, &b->catalog.versions)
		count += stock_is_of(s, owner) && entry_is_shown(s->entry);
	return count < VERSIONS_MAX ||
	       refuse(obstacle, REFUSED_OVER_QUOTA,
		      "a tenant keeps at most %d versions of templates; `kiln template rm` some",
		      VERSIONS_MAX);
}

bool library_has_name(const struct broker *b, const char *tenant, const char *name)
{
	list_for_each(struct stock, s, &b->catalog.versions)
		if (strcmp(s->name, name) == 0 && stock_is_of(s, tenant) && !s->entry->doomed)
			return true;
	return false;
}
