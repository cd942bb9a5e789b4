/*
 * No node gives a value back, so each secret's metadata has a mark of what was sent. The mark is keyed
 * with the caller's private key, and so tells nobody else whether a guess is right.
 */
#include <stdio.h>

#include "cli/crew/apply.h"
#include "cli/policy/secret_value.h"
#include "cli/terminal/text.h"
#include "lib/sha256.h"
#include "lib/text/time_text.h"

#define MARK_KEY "kiln.applied"
/* Half of a digest cannot be extended. */
#define MARK_DIGITS 32

static int read_value(struct apply *a, const json_t *wish, json_t *fields, struct error *err)
{
	const char *file = json_text(wish, "file"), *variable = json_text(wish, "env");
	cleanup_wipe struct buf text = BUF_INIT(0);
	struct span value;
	int r = 0;

	if (!file[0] && !variable[0])
		return 0;
	if (file[0])
		r = secret_value_read(apply_path(a, file).text, "Value (not shown): ", &text,
				      &value, err);
	else
		value = secret_value_trim(span_text(getenv(variable) ?: ""));
	if (r < 0)
		return r;
	/* A value that was written in place of the variable's name must not be shown. */
	if (value.len == 0)
		return fail(err, -EINVAL, "the %s of the secret %s is %s",
			    file[0] ? "file" : "variable", json_text(wish, "name"),
			    file[0] ? "empty" : "empty, or not set");
	if (secret_value_check(value, err) < 0 || !utf8_valid(value))
		return fail(err, -EINVAL,
			    "the value of the secret %s must be one line of UTF-8, up to %llu KiB",
			    json_text(wish, "name"), SECRET_VALUE_MAX / KIB);
	return json_set(fields, "value", json_from_lossy(value), err);
}

static int make_mark(const struct apply *a, json_t *wish, struct error *err)
{
	cleanup_wipe struct buf key = BUF_INIT(PKI_FILE_MAX);
	cleanup_free char *text = json_dumps(json_object_get(wish, "fields"), JSON_SORT_KEYS);
	int r = files_read(a->crew.at->endpoint.key, &key, err);
	const char *const parts[] = { buf_text(&key), json_text(wish, "tenant"),
				      json_text(wish, "name"), text };
	char digest[DIGEST_SIZE];
	struct sha256 sha;

	if (r < 0 || !text)
		return r ?: fail(err, -ENOMEM, "out of memory");
	sha256_init(&sha);
	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		sha256_add(&sha, parts[i], strlen(parts[i]) + 1);
	sha256_finish(&sha, digest);
	return json_set(wish, "mark", json_stringn(digest, MARK_DIGITS), err);
}

/* What a request leaves out would stay as it was. */
static int prepare(struct apply *a, json_t *wish, struct error *err)
{
	json_t *fields = json_object_get(wish, "fields");
	int r = json_text(wish, "tenant")[0] ? apply_needs_operator(a, "a tenant's secret", err) :
					       0;
	uint64_t end_ms;

	if (r < 0 || !fields)
		return r;
	if (time_read(json_text(fields, "expires_at"), &end_ms) < 0)
		r = json_set(fields, "ttl_ms", json_integer(0), err);
	else if (end_ms / 1000 <= (uint64_t)time(NULL))
		return fail(err, -EINVAL, "the secret %s has expired; renew it, or write absent",
			    json_text(wish, "name"));
	if (!json_object_get(fields, "header") && !json_object_get(fields, "aws_role"))
		r = r ?: json_set(fields, "header", json_string(SECRET_HEADER_DEFAULT), err);
	return r ?: read_value(a, wish, fields, err) ?: make_mark(a, wish, err);
}

/* With the version in it, it does not outlast a change by anybody else. */
static json_t *mark_of(const json_t *wish, unsigned long long version)
{
	return json_sprintf("%s:%llu", json_text(wish, "mark"), version);
}

static bool is_stored(const json_t *had, const json_t *wish)
{
	cleanup_json json_t *mark = mark_of(wish, json_count(had, "version"));

	if (json_flag(wish, "absent"))
		return !had;
	return json_equal(json_object_get(json_object_get(had, "metadata"), MARK_KEY), mark);
}

static int put(struct member *m, const char *path, const json_t *wish, const json_t *had,
	       struct error *err)
{
	/* An operator's replaces one of the tenant's own, and has nothing from it. */
	if (json_text(wish, "tenant")[0] && !json_flag(had, "managed"))
		had = NULL;

	json_t *before = json_object_get(had, "metadata");
	cleanup_json json_t *metadata = json_is_object(before) ? json_copy(before) : json_object();
	cleanup_json json_t *body = json_copy(json_object_get(wish, "fields"));
	int r = json_set(metadata, MARK_KEY, mark_of(wish, json_count(had, "version") + 1), err);

	r = r ?: json_set(body, "metadata", json_incref(metadata), err);
	return r ?: member_ask(m, "PUT", path, json_incref(body), err);
}

static void apply(struct apply *a, struct member *m, const json_t *wish)
{
	const char *name = json_text(wish, "name"), *tenant = json_text(wish, "tenant");
	struct route route = route_for_tenant(route_named("/v1/secrets", name, ""), tenant);
	bool absent = json_flag(wish, "absent");
	struct error err;
	int r = member_ask(m, "GET", route.text, NULL, &err);
	cleanup_json json_t *had = r == 0 ? json_incref(m->api.reply.document) : NULL;

	if (r == -EREMOTEIO && reply_refused_as(&m->api.reply, "secret_not_found"))
		r = 0;
	if (r == 0 && is_stored(had, wish))
		return;
	if (r == 0 && !a->dry_run)
		r = absent ? member_ask(m, "DELETE", route.text, NULL, &err) :
			     put(m, route.text, wish, had, &err);
	if (r < 0)
		member_missed(m, "the secret %s%s%s: %s", name, tenant[0] ? " of " : "", tenant,
			      err.text);
	else
		member_changed(m, "%s the secret %s%s%s", absent ? "removed" : "stored", name,
			       tenant[0] ? " of " : "", tenant);
}

const struct apply_kind apply_secrets = { "secrets", prepare, NULL, apply };
