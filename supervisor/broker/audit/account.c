#include "supervisor/broker/audit/account.h"

#include "lib/text/json_strings.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/access/operation.h"
#include "supervisor/broker/policy/standing.h"

static const char *const item_kinds[ITEM_KINDS] = {
	[ITEM_PAUSED] = "sandbox",
	[ITEM_CHECKPOINT] = "checkpoint",
	[ITEM_VOLUME] = "volume",
};

static const char *const volume_modes[VOLUME_MODES] = {
	[VOLUME_READ_ONLY] = "read-only",
	[VOLUME_LAYERED] = "layered",
	[VOLUME_WRITABLE] = "writable",
};

static const char *const callers[CALLERS] = {
	[CALLER_ANONYMOUS] = "anonymous",
	[CALLER_PREVIEW] = "preview",
};

/* Absent text is left out. Returns whether all is well. */
static bool add(json_t *record, const char *name, const char *text)
{
	return !text || json_object_set_new(record, name, text_json(text)) == 0;
}

/* So is 0. */
static bool add_number(json_t *record, const char *name, uint64_t number)
{
	return !number || json_object_set_new(record, name, json_integer((json_int_t)number)) == 0;
}

static bool add_holder(json_t *record, const struct peer *peer)
{
	if (peer->guest[0])
		return add(record, "role", "guest") && add(record, "name", peer->guest);
	return add(record, "role", peer->role) && add(record, "name", peer->name) &&
	       add(record, "serial", peer->serial) && add(record, "issuer", peer->issuer);
}

static bool add_use(json_t *record, const struct sandbox_use *use)
{
	return add(record, "caller", callers[use->pass.caller]) &&
	       add_number(record, "port", use->port);
}

static bool add_secret(json_t *record, const struct operation *op)
{
	return add(record, "secret", op->secret_name) &&
	       add(record, "for_tenant", op->secret->tenant[0] ? op->secret->tenant : NULL);
}

static bool add_storage(json_t *record, const struct storage_request *q)
{
	bool has_kind = q->action == STORAGE_LIST || q->action == STORAGE_SHOW ||
			q->action == STORAGE_REMOVE || q->action == STORAGE_EXPORT;

	return add(record, "caller", callers[q->caller]) &&
	       add(record, "kind", has_kind ? item_kinds[q->kind] : NULL) &&
	       add_number(record, "retention_ms", q->retention_ms) &&
	       add(record, "for_tenant", q->tenant[0] ? q->tenant : NULL);
}

static bool add_tags(json_t *record, struct span tags)
{
	return tags.len == 0 || json_object_set_new(record, "tags", json_from_strings(tags)) == 0;
}

static bool add_size(json_t *record, const struct template_size *size)
{
	return add_number(record, "cpus", size->cpus) &&
	       add_number(record, "memory_bytes", size->memory_bytes) &&
	       add_number(record, "disk_bytes", size->disk_bytes) &&
	       (size->warm == WARM_UNSTATED ||
		json_object_set_new(record, "warm", json_integer(size->warm)) == 0);
}

/* Neither a token nor a recipe's digest is for the log. */
static bool add_library(json_t *record, const struct template_request *q)
{
	bool has_size = q->action == TEMPLATE_RESIZE || q->action == TEMPLATE_BUILD_NEW;

	return add(record, "caller", callers[q->caller]) &&
	       (!q->shared || json_object_set_new(record, "shared", json_true()) == 0) &&
	       add_tags(record, q->tags) && (!has_size || add_size(record, &q->size)) &&
	       add(record, "upload", q->upload[0] ? q->upload : NULL) &&
	       add_number(record, "bytes", q->bytes);
}

static bool add_mounts(json_t *record, const struct volume_mounts *mounts)
{
	if (!mounts || mounts->count == 0)
		return true;

	json_t *list = json_array();
	bool whole = json_object_set_new(record, "volumes", list) == 0;

	for (const struct volume_mount *v = mounts->at; whole && v < mounts->at + mounts->count;
	     v++) {
		json_t *one = json_object();

		whole = json_array_append_new(list, one) == 0 && add(one, "name", v->name) &&
			add(one, "path", v->path) && add(one, "mode", volume_modes[v->mode]);
	}
	return whole;
}

static const char *unless_empty(const char *text)
{
	return text && text[0] ? text : NULL;
}

/* The eldest comes first. */
static bool add_parents(json_t *record, const struct standing *s)
{
	json_t *list = s->parent ? json_array() : NULL;
	bool whole = !s->parent || json_object_set_new(record, "parents", list) == 0;

	for (s = s->parent; whole && s; s = s->parent)
		whole = json_array_insert_new(list, 0, json_string(s->sandbox)) == 0;
	return whole;
}

/* The one that asks, or else the one that made the sandbox's family. */
static bool add_key(json_t *record, const struct peer *peer, const struct standing *s)
{
	char id[KEY_ID_SIZE];

	if (!peer->key[0])
		return add(record, "key", s && s->key_count > 0 ? s->keys[s->key_count - 1] : NULL);
	key_id_of(peer->key, id);
	return add(record, "key", id);
}

static bool add_lineage(json_t *record, const struct operation *op)
{
	const struct standing *s = op->standing;

	return add(record, "task",
		   unless_empty(op->peer->task) ?: unless_empty(s ? s->task : NULL)) &&
	       (!s || add_parents(record, s)) && add_key(record, op->peer, s) &&
	       (!s || !s->labels ||
		json_object_set_new(record, "labels", labels_json(s->labels)) == 0);
}

static const char *sandbox_of(const struct operation *op, const struct refusal *refusal)
{
	bool never_made = refusal && !op->use && !op->storage && !op->traits &&
			  !operation_is_own(op);

	if (never_made)
		return NULL;
	return op->sandbox ?: unless_empty(op->standing ? op->standing->sandbox : NULL);
}

static bool add_subject(json_t *r, const struct operation *op)
{
	return (!op->secret || add_secret(r, op)) && add(r, "template", op->template) &&
	       (!op->use || add_use(r, op->use)) && add_number(r, "timeout_ms", op->life_ms) &&
	       add(r, "command", op->command) && add(r, "detail", op->detail) &&
	       (!op->storage || add_storage(r, op->storage)) && add(r, "source", op->source) &&
	       (!op->library || add_library(r, op->library)) && add(r, "build", op->build) &&
	       add(r, "item", op->item) && add(r, "item_name", op->item_name) &&
	       add_mounts(r, op->mounts) && add(r, "host", op->host) &&
	       add_number(r, "port", op->port);
}

json_t *account_of(const struct operation *op, const struct refusal *refusal)
{
	bool is_own = operation_is_own(op);
	json_t *r = json_object();
	bool whole = add(r, "tenant", is_own ? unless_empty(op->peer->tenant) : op->peer->tenant) &&
		     (is_own || add_holder(r, op->peer)) &&
		     add(r, "action", operation_traits(op)->name) &&
		     add(r, "outcome",
			 refusal  ? "refused" :
			 op->held ? "held" :
				    "allowed") &&
		     add(r, "sandbox", sandbox_of(op, refusal)) && add_lineage(r, op) &&
		     add_subject(r, op) && (refusal || !op->wish || wish_describe(op->wish, r)) &&
		     add(r, "rule",
			 unless_empty(op->rule) ?:
				 refusal	? refusal_rule(refusal) :
						  NULL) &&
		     add(r, "approval", unless_empty(op->approval)) &&
		     add(r, "reason", refusal ? refusal->message : NULL) &&
		     add_number(r, "omitted", op->ration ? op->ration->omitted : 0) &&
		     (!op->extra || json_object_update(r, op->extra) == 0);

	if (whole)
		return r;
	json_decref(r);
	return NULL;
}
