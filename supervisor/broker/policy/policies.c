#include "supervisor/broker/policy/policies.h"

#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/secret_msg.h"
#include "lib/policy/clause.h"
#include "supervisor/broker/state_file.h"

/* A file is named for its tenant. No tenant has the node's name. */
#define NODE_FILE "@node"

static const struct state_format format = {
	.noun = "policy",
	.suffix = ".policy",
	.magic = "kilnplcy",
	.version = 1,
	.max_bytes = POLICY_BYTES_MAX + POLICY_TEXT_MAX + KIB,
};

struct filed {
	char tenant[TENANT_NAME_MAX + 1];
	struct span policy, text;
};

struct kept {
	char tenant[TENANT_NAME_MAX + 1];
	size_t len;
	uint8_t policy[];
};

struct policies {
	int dir;
	bool incomplete; /* they could not all be listed, so any tenant may have one that is unknown */
	size_t count;
	struct kept *at[TENANT_POLICIES_MAX + 1]; /* by tenant */
};

/* The index of the first that does not come before the tenant. */
static size_t place_of(const struct policies *p, const char *tenant)
{
	size_t low = 0, high = p->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (strcmp(p->at[middle]->tenant, tenant) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct kept *find(const struct policies *p, const char *tenant)
{
	size_t place = place_of(p, tenant);

	return place < p->count && strcmp(p->at[place]->tenant, tenant) == 0 ? p->at[place] : NULL;
}

static void add_level(const struct policies *p, enum level_kind kind, const char *tenant,
		      struct authority *out)
{
	const struct kept *kept = find(p, tenant);

	if (!kept && !p->incomplete)
		return;

	struct level *level = &out->levels[out->count++];

	level->kind = kind;
	level->policy = kept ? span_of(kept->policy, kept->len) : policy_damaged();
	snprintf(level->name, sizeof(level->name), "%s", tenant);
}

void policies_authority(const struct policies *p, const char *tenant, struct authority *out)
{
	out->count = 0;
	if (p)
		add_level(p, LEVEL_NODE, "", out);
	if (p && tenant[0])
		add_level(p, LEVEL_TENANT, tenant, out);
}

bool policies_have_room(const struct policies *p, const char *tenant)
{
	return !tenant[0] || find(p, tenant) || p->count - !!find(p, "") < TENANT_POLICIES_MAX;
}

static struct kept *kept_new(const char *tenant, struct span policy)
{
	struct kept *kept = malloc(sizeof(*kept) + policy.len);

	if (!kept)
		return NULL;
	snprintf(kept->tenant, sizeof(kept->tenant), "%s", tenant);
	kept->len = policy.len;
	if (policy.len > 0)
		memcpy(kept->policy, policy.data, policy.len);
	return kept;
}

static void forget(struct policies *p, const char *tenant)
{
	size_t place = place_of(p, tenant);

	if (!find(p, tenant))
		return;
	free(p->at[place]);
	memmove(p->at + place, p->at + place + 1, (--p->count - place) * sizeof(void *));
}

static void keep(struct policies *p, struct kept *kept)
{
	size_t place = place_of(p, kept->tenant);

	forget(p, kept->tenant);
	memmove(p->at + place + 1, p->at + place, (p->count++ - place) * sizeof(void *));
	p->at[place] = kept;
}

static void filed_fields(struct wire *w, void *message)
{
	struct filed *filed = message;

	WIRE_TEXT(w, filed->tenant);
	policy_field(w, &filed->policy);
	wire_span(w, &filed->text, POLICY_TEXT_MAX);
}

static const char *file_of(const char *tenant)
{
	return tenant[0] ? tenant : NODE_FILE;
}

int policies_put(struct policies *p, const char *tenant, struct span policy, struct span text,
		 struct error *err)
{
	struct filed filed = { .policy = policy, .text = text };

	if (!policies_have_room(p, tenant))
		return fail(err, -EDQUOT, "at most %d tenants have a policy", TENANT_POLICIES_MAX);
	snprintf(filed.tenant, sizeof(filed.tenant), "%s", tenant);

	struct kept *kept = kept_new(tenant, policy);

	if (!kept)
		return fail(err, -ENOMEM, "out of memory");

	int r = state_file_write(p->dir, &format, file_of(tenant), filed_fields, &filed, err);

	if (r < 0)
		free(kept);
	else
		keep(p, kept);
	return r;
}

int policies_remove(struct policies *p, const char *tenant, struct error *err)
{
	int r = state_file_remove(p->dir, &format, file_of(tenant), err);

	if (r == 0)
		forget(p, tenant);
	return r;
}

int policies_read_text(const struct policies *p, const char *tenant, struct buf *text)
{
	cleanup_buf struct buf bytes = {};
	struct filed filed = {};
	struct error unused;
	struct span record;
	int r = state_file_read(p->dir, &format, file_of(tenant), &bytes, &record, &unused);

	r = r ?: wire_decode(filed_fields, &filed, record);
	return r ?: buf_put(text, filed.text.data, filed.text.len);
}

static int load(void *arg, const char *name, struct span record, const char *damage)
{
	const char *tenant = strcmp(name, NODE_FILE) == 0 ? "" : name;
	struct policies *p = arg;
	struct filed filed = {};

	if (tenant == name && !tenant_name_is_sound(tenant))
		return 0;
	if (!policies_have_room(p, tenant))
		return -EDQUOT;
	if (!damage && wire_decode(filed_fields, &filed, record) < 0)
		damage = "it has rules that this node does not know";
	if (!damage && strcmp(filed.tenant, tenant) != 0)
		damage = "it is another's file";
	if (damage)
		log_line("secrets/%s%s is damaged: %s; it allows nothing until it is applied again",
			 name, format.suffix, damage);

	struct kept *kept = kept_new(tenant, damage ? policy_damaged() : filed.policy);

	if (!kept)
		return -ENOMEM;
	keep(p, kept);
	return 0;
}

struct policies *policies_open(int dir)
{
	struct policies *p = calloc(1, sizeof(*p));
	struct error err;

	if (!p)
		return NULL;
	p->dir = dir;
	p->incomplete = state_files_each(dir, &format, load, p, &err) < 0;
	if (p->incomplete)
		log_line("%s; a level that is missing allows nothing until it is applied",
			 err.text);
	return p;
}

void policies_free(struct policies *p)
{
	for (size_t i = 0; p && i < p->count; i++)
		free(p->at[i]);
	free(p);
}
