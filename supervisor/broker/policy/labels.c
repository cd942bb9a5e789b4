#include "supervisor/broker/policy/labels.h"

#include <limits.h>
#include <stdio.h>

#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/policy/brands.h"
#include "supervisor/broker/storage/change.h"

static struct standing *eldest_of(struct standing *s)
{
	while (s->parent)
		s = s->parent;
	return s;
}

/* One that cannot be recorded is given all the same, as it only ever restricts. */
static void record(struct broker *b, struct standing *s, uint32_t gained, const char *source)
{
	static const struct operation_traits traits = { "label", .recovers = true };
	const struct peer owner = peer_of_tenant(s->maker.tenant);
	json_t *extra = json_pack("{s:o,s:s}", "gained", labels_json(gained), "source", source);
	const struct operation op = { .kind = OPERATION_NAMED,
				      .traits = &traits,
				      .peer = &owner,
				      .sandbox = s->sandbox,
				      .standing = s,
				      .extra = extra };
	struct refusal never;

	authorise(b->audit, b->trust, &op, &never);
	json_decref(extra);
}

struct bringing {
	uint32_t labels;
	const char *source;
	enum intake intake; /* the worst so far, which the obstacle tells of */
	struct refusal *obstacle;
};

static void note(struct bringing *all, enum intake intake, const struct refusal *why)
{
	if (intake <= all->intake)
		return;
	all->intake = intake;
	*all->obstacle = *why;
}

static enum intake give(struct broker *b, struct standing *s, const struct bringing *all,
			struct refusal *why)
{
	uint32_t gained = all->labels & ~s->labels;

	s->labels |= gained;
	if (!s->serial)
		return INTAKE_DONE;
	if (gained && !standing_keep(b, s, why)) {
		s->labels &= ~gained;
		return INTAKE_REFUSED;
	}
	if (gained) {
		record(b, s, gained, all->source);
		links_renew(b, s->serial);
	}
	/* A save's record is made before its guest stops. */
	if (change_of(b, s->sandbox))
		refuse(why, REFUSED_SANDBOX_BUSY, "the sandbox %s is being saved", s->sandbox);
	else if (links_are_behind(b, s->serial))
		refuse(why, REFUSED_SANDBOX_BUSY, "the egress of the sandbox %s is behind",
		       s->sandbox);
	else
		return INTAKE_DONE;
	return INTAKE_AWAITED;
}

static void bring_to(struct broker *b, struct standing *s, struct bringing *all)
{
	struct refusal why;

	note(all, give(b, s, all, &why), &why);
	for (const struct volume_mount *v = s->mounts->at; v < s->mounts->at + s->mounts->count;
	     v++)
		if (v->mode == VOLUME_WRITABLE)
			note(all, brands_put(b, s->maker.tenant, v->id, all->labels, &why), &why);
}

enum intake labels_bring(struct broker *b, struct standing *s, uint32_t labels, const char *source,
			 struct refusal *obstacle)
{
	const struct list *tables[] = { &b->standings, &b->expected };
	struct bringing all = { labels, source, INTAKE_DONE, obstacle };

	if (!labels)
		return INTAKE_DONE;

	const struct standing *eldest = eldest_of(s);

	bring_to(b, s, &all);
	for (size_t i = 0; (s->parent || s->is_parent) && i < ARRAY_LEN(tables); i++)
		list_for_each(struct standing, other, tables[i])
			if (other != s && eldest_of(other) == eldest)
				bring_to(b, other, &all);
	return all.intake;
}

bool labels_admit(struct broker *b, const struct broker_msg *m, struct standing *s, uint32_t labels,
		  const char *source, bool *kept, struct refusal *obstacle)
{
	enum intake intake = labels_bring(b, s, labels, source, obstacle);

	*kept = intake == INTAKE_AWAITED && later_ask(b, m, s->sandbox, obstacle);
	return intake == INTAKE_DONE;
}

struct tally {
	struct authority authority;
	uint32_t labels;
};

static bool add_secret(void *arg, const char *name)
{
	struct tally *t = arg;

	t->labels |= policy_labels(&t->authority, LABELLED_SECRET, name);
	return true;
}

uint32_t labels_of_grant(const struct broker *b, const struct standing *s, const struct wish *wish)
{
	struct tally t;

	t.labels = 0;
	standing_authority(b, s, &t.authority);
	if (t.authority.count == 0)
		return 0;
	for (uint32_t i = 0; i < s->mounts->count; i++)
		t.labels |= policy_labels(&t.authority, LABELLED_VOLUME, s->mounts->at[i].name);
	secrets_each_name(b, wish, add_secret, &t);
	return t.labels;
}

/* Relative paths start at base, unless that is NULL: only the guest then knows where. */
static uint32_t labels_of_paths(const struct authority *a, struct span paths, const char *base)
{
	char whole[PATH_MAX];
	uint32_t labels = 0;
	const char *path;

	for (struct cursor rest = cursor_of(paths); cursor_string(&rest, &path) == 0;) {
		if (base && path[0] != '/' && path[0] != '~' &&
		    strcmp(path, DEED_MANY_PATHS) != 0 &&
		    snprintf(whole, sizeof(whole), "%s/%s", base, path) < (int)sizeof(whole))
			path = whole;
		labels |= policy_labels(a, LABELLED_UPLOAD, path);
	}
	return labels;
}

uint32_t labels_of_uploads(const struct broker *b, const struct standing *s,
			   const struct broker_msg *m)
{
	bool writes = m->type == BROKER_ASK_USE && m->use.action == USE_FILE_WRITE;
	bool runs = m->type == BROKER_ASK_RUN ||
		    (m->type == BROKER_ASK_USE && m->use.action == USE_EXEC);
	struct authority a;
	struct deed deed;

	if (!writes && !runs)
		return 0;
	standing_authority(b, s, &a);
	if (a.count == 0)
		return 0;
	if (wire_decode(deed_fields, &deed, m->deed) < 0 || (writes && deed.cut))
		return policy_labels(&a, LABELLED_UPLOAD, DEED_MANY_PATHS);
	if (writes)
		return labels_of_paths(&a, deed.words, "~");
	return labels_of_paths(&a, deed.puts,
			       deed.cwd.len > 0 ? (const char *)deed.cwd.data : NULL);
}

void labels_review(struct broker *b, struct standing *s)
{
	struct refusal unused;

	labels_bring(b, s, s->labels | labels_of_grant(b, s, s->wish), "a new policy", &unused);
}

enum intake labels_revive(struct broker *b, struct standing *s, struct refusal *obstacle)
{
	uint32_t labels = s->labels | labels_of_grant(b, s, s->wish);

	for (const struct volume_mount *v = s->mounts->at; v < s->mounts->at + s->mounts->count;
	     v++) {
		if (v->mode != VOLUME_WRITABLE)
			continue;
		if (!catalog_is_ready(b, obstacle))
			return INTAKE_AWAITED;

		const struct entry *e = catalog_get(b, v->id);

		labels |= e ? e->labels : 0;
	}
	return labels_bring(b, s, labels, "a child", obstacle);
}
