#include "cli/crew/trust_sync.h"

#include <stdio.h>

#include "cli/pki/revocation.h"
#include "cli/terminal/text.h"
#include "lib/msg/key_msg.h"
#include "lib/policy/policy.h"

#define ROUTE_KEYS "/v1/keys"

struct label {
	char text[256];
};

static struct label label_of(const json_t *value, const char *first, const char *second)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), "%.100s/%.100s", json_text(value, first),
		 json_text(value, second));
	return label;
}

/* What the node lists, by label; each also goes into all. NULL if it has been missed. */
static json_t *gather(struct member *m, const char *path, const char *key, const char *first,
		      const char *second, json_t *all)
{
	cleanup_json json_t *set = json_object();
	cleanup_json json_t *list = NULL;
	struct route route = { "" };
	struct error err;
	json_t *value;

	snprintf(route.text, sizeof(route.text), "%s", path);
	if (m->lost)
		return NULL;

	int r = member_list(m, &route, key, &list, &err);

	json_for_each(value, list) {
		struct label label = label_of(value, first, second);

		if (json_object_set(set, label.text, value) < 0 ||
		    json_object_set(all, label.text, value) < 0)
			r = fail(&err, -ENOMEM, "out of memory");
	}
	if (r < 0)
		member_missed(m, "list its %s: %s", key, err.text);
	return r < 0 ? NULL : json_incref(set);
}

static void revoke_certificate(struct member *m, const json_t *one, bool dry_run)
{
	const char *serial = json_text(one, "serial"), *issuer = json_text(one, "issuer");
	struct error err;

	if (!dry_run && member_ask(m, "POST", ROUTE_REVOCATIONS,
				   json_pack("{s:s,s:s*}", "serial", serial, "issuer",
					     issuer[0] ? issuer : NULL),
				   &err) < 0)
		member_missed(m, "revoke the certificate %s: %s", serial, err.text);
	else
		member_changed(m, "revoked the certificate %s", serial);
}

static void sync_certificates(struct crew *crew, bool dry_run)
{
	cleanup_json json_t *all = json_object();
	cleanup_json json_t *had = json_object();
	const char *label;
	json_t *one;

	crew_for_each(m, crew)
		json_object_set_new(had, m->name,
				    gather(m, ROUTE_REVOCATIONS, "revocations", "issuer", "serial",
					   all));
	crew_for_each(m, crew) {
		const json_t *own = json_object_get(had, m->name);

		/* One that names no issuer covers them all. */
		json_object_foreach(all, label, one)
			if (own && !m->lost && !json_object_get(own, label) &&
			    !json_object_get(own, label_of(one, "", "serial").text))
				revoke_certificate(m, one, dry_run);
	}
}

struct keyring {
	struct crew *crew;
	bool dry_run;
	json_t *all;	/* by TENANT/ID: those that some node has */
	json_t *had;	/* by node: its own; none if it has been missed */
	json_t *struck; /* by node: a set of those that it has revoked */
	json_t *barred; /* a set: of those that any has */
};

static bool has(const json_t *by_node, const struct member *m, const char *label)
{
	return json_object_get(json_object_get(by_node, m->name), label);
}

static bool takes_part(const struct keyring *k, const struct member *m)
{
	return !m->lost && json_object_get(k->had, m->name);
}

static int gather_revoked(struct keyring *k, struct member *m, const char *tenant, json_t *own,
			  struct error *err)
{
	struct route route = route_for_tenant((struct route){ "/v1/revoked-keys" }, tenant);
	cleanup_json json_t *ids = NULL;
	int r = member_list(m, &route, "revoked", &ids, err);
	struct label label;
	const json_t *id;

	json_for_each(id, ids) {
		snprintf(label.text, sizeof(label.text), "%.100s/%.100s", tenant,
			 json_string_value(id) ?: "");
		if (json_object_get(k->all, label.text) &&
		    (json_object_set(own, label.text, json_true()) < 0 ||
		     json_object_set(k->barred, label.text, json_true()) < 0))
			return fail(err, -ENOMEM, "out of memory");
	}
	return r;
}

/* Only a tenant that still has a key somewhere matters. */
static void gather_struck(struct keyring *k, struct member *m)
{
	cleanup_json json_t *asked = json_object();
	json_t *own = json_object(), *key;
	const char *label;
	struct error err;

	json_object_set_new(k->struck, m->name, own);
	json_object_foreach(k->all, label, key) {
		const char *tenant = json_text(key, "tenant");

		if (json_object_get(asked, tenant))
			continue;
		json_object_set(asked, tenant, json_true());
		if (gather_revoked(k, m, tenant, json_object_get(k->struck, m->name), &err) < 0) {
			member_missed(m, "list its revoked keys: %s", err.text);
			json_object_del(k->had, m->name);
			return;
		}
	}
}

static void revoke_key(struct keyring *k, struct member *m, const json_t *key)
{
	const char *id = json_text(key, "id"), *tenant = json_text(key, "tenant");
	struct route route = route_for_tenant(route_named(ROUTE_KEYS, id, "?remember=true"),
					      tenant);
	struct error err;

	if (!k->dry_run && member_ask(m, "DELETE", route.text, NULL, &err) < 0)
		member_missed(m, "revoke the key %s of %s: %s", id, tenant, err.text);
	else
		member_changed(m, "revoked the key %s of %s", id, tenant);
}

/* How many keys are above it; or -1 if it or one of those is revoked or unknown. */
static int depth_of(const struct keyring *k, const json_t *key)
{
	for (int depth = 0; key && depth < KEY_DEPTH_MAX; depth++) {
		if (json_object_get(k->barred, label_of(key, "tenant", "id").text))
			return -1;
		if (!json_text(key, "parent")[0])
			return depth;
		key = json_object_get(k->all, label_of(key, "tenant", "parent").text);
	}
	return -1;
}

/* NULL if no node gives it, as when it has just expired. */
static json_t *fetch_record(struct keyring *k, const char *label, const json_t *key)
{
	const char *id = json_text(key, "id");
	struct route route = route_for_tenant(route_named(ROUTE_KEYS, id, "/record"),
					      json_text(key, "tenant"));
	struct error err;

	crew_for_each(m, k->crew) {
		if (m->lost || !has(k->had, m, label))
			continue;
		if (member_ask(m, "GET", route.text, NULL, &err) == 0)
			return json_incref(m->api.reply.document);
		if (!reply_refused_as(&m->api.reply, "item_not_found"))
			member_missed(m, "read the key %s: %s", id, err.text);
	}
	return NULL;
}

static void copy_key(struct keyring *k, const char *label, const json_t *key)
{
	const char *id = json_text(key, "id"), *tenant = json_text(key, "tenant");
	cleanup_json json_t *record = NULL;
	struct error err;

	crew_for_each(m, k->crew) {
		if (!takes_part(k, m) || has(k->had, m, label))
			continue;
		if (!record && !(record = fetch_record(k, label, key)))
			return;
		if (k->dry_run || member_ask(m, "PUT", route_named(ROUTE_KEYS, id, "").text,
					     json_incref(record), &err) == 0)
			member_changed(m, "copied the key %s of %s", id, tenant);
		/* It has reason to hold that key, or the one above it, for revoked. */
		else if (reply_refused_as(&m->api.reply, "conflict") ||
			 reply_refused_as(&m->api.reply, "item_not_found"))
			say("%s: does not take the key %s: %s", m->name, id, err.text);
		else
			member_missed(m, "copy the key %s of %s: %s", id, tenant, err.text);
	}
}

static void sync_keys(struct crew *crew, bool dry_run)
{
	cleanup_json json_t *all = json_object(), *had = json_object(), *struck = json_object(),
			    *barred = json_object();
	struct keyring k = { crew, dry_run, all, had, struck, barred };
	const char *label;
	json_t *key;

	crew_for_each(m, crew)
		json_object_set_new(had, m->name,
				    gather(m, "/v1/node/keys", "keys", "tenant", "id", all));
	crew_for_each(m, crew)
		if (takes_part(&k, m))
			gather_struck(&k, m);
	crew_for_each(m, crew)
		json_object_foreach(all, label, key)
			if (takes_part(&k, m) && json_object_get(barred, label) &&
			    (has(had, m, label) || !has(struck, m, label)))
				revoke_key(&k, m, key);
	for (int depth = 0; depth < KEY_DEPTH_MAX; depth++)
		json_object_foreach(all, label, key)
			if (depth_of(&k, key) == depth)
				copy_key(&k, label, key);
}

/* Certificates go first, as their keys go with them. */
void trust_sync(struct crew *crew, bool dry_run)
{
	sync_certificates(crew, dry_run);
	sync_keys(crew, dry_run);
}
