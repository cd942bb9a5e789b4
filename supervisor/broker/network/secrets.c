#include "supervisor/broker/network/secrets.h"

#include <strings.h>

#include <mbedtls/constant_time.h>

#include "lib/clock.h"
#include "supervisor/broker/network/meet.h"
#include "supervisor/broker/network/vault.h"

#define REFERENCES_MAX 8
/* Of rules, each time that a header's binding is narrowed again. Every order repeats that work. */
#define PAIRS_MAX 256

bool secrets_are_kept(const struct broker *b, struct error *why)
{
	return b->vault ||
	       fail(why, false,
		    "this node keeps no secrets, as its state disk is missing or cannot "
		    "be read; `kiln status` and `kiln node logs` say why");
}

static bool has_expired(const struct secret *s)
{
	return s->expires_ms && s->expires_ms <= realtime_ms();
}

static const struct secret *by_name(const struct broker *b, const char *tenant, const char *name,
				    struct error *why)
{
	if (secret_name_check(name, why) < 0 || !secrets_are_kept(b, why))
		return NULL;

	const struct secret *s = vault_find(b->vault, tenant, name);

	if (!s)
		fail(why, 0, "there is no secret %s", name);
	else if (s->damaged)
		fail(why, 0, "the file of the secret %s is damaged; store it again", name);
	return s && !s->damaged ? s : NULL;
}

bool secrets_fill(struct broker *b, const char *tenant, struct credential *c, struct error *why)
{
	const struct secret *s = by_name(b, tenant, c->name, why);

	if (!s)
		return false;
	if (s->hosts.len == 0)
		return fail(why, false,
			    "the secret %s is bound to no hosts; store it again with some "
			    "(kiln secret set --host)",
			    s->name);
	c->kind = s->role[0] ? CREDENTIAL_AWS : CREDENTIAL_SWAP;
	c->hosts = s->hosts;
	memcpy(c->header, s->header, sizeof(c->header));
	memcpy(c->role, s->role, sizeof(c->role));
	c->expires_ms = s->expires_ms;
	/* A role without its value would be assumed by the machine's own. */
	c->value = has_expired(s) && !s->role[0] ? span_of(NULL, 0) : s->value;
	if (has_expired(s))
		snprintf(c->problem, sizeof(c->problem), "the secret %s has expired", s->name);
	return true;
}

static const struct secret *by_token(const struct broker *b, const char *tenant, const char *token,
				     struct error *why)
{
	if (!secrets_are_kept(b, why))
		return NULL;

	struct secret_row row = vault_row(b->vault, tenant, "");
	size_t len = strlen(token);

	for (size_t i = 0; len > 0 && i < row.count; i++)
		if (strlen(row.at[i]->token) == len &&
		    mbedtls_ct_memcmp(row.at[i]->token, token, len) == 0)
			return row.at[i];
	fail(why, 0, "no secret has this randomized placeholder");
	return NULL;
}

static const struct secret *referred_to(const struct broker *b, const char *tenant,
					struct span reference, struct error *why)
{
	char text[SECRET_NAME_SIZE + 1]; /* one that is cut is still too long */

	snprintf(text, sizeof(text), "%.*s", (int)reference.len, reference.data);
	if (strncmp(text, REFERENCE_RANDOM, strlen(REFERENCE_RANDOM)) == 0)
		return by_token(b, tenant, text + strlen(REFERENCE_RANDOM), why);

	const struct secret *s = by_name(b, tenant, text, why);

	if (!s || !s->token[0])
		return s;
	fail(why, 0, "the secret %s answers to its randomized placeholder, not its name", s->name);
	return NULL;
}

static size_t count_rules(struct span rules)
{
	struct rule rule;
	size_t count = 0;

	for (struct rules_walk walk = rules_walk(rules); rules_next(&walk, &rule);)
		count++;
	return count;
}

/* Takes on the secret's binding and expiry. */
static bool bind_to(struct credential *c, const struct secret *s, struct buf *hosts,
		    struct error *why)
{
	if (s->role[0])
		return fail(why, false, "the secret %s is an AWS role, which goes in no header",
			    s->name);
	if (has_expired(s))
		return fail(why, false, "the secret %s has expired", s->name);
	c->expires_ms = MIN(c->expires_ms ?: s->expires_ms, s->expires_ms ?: c->expires_ms);
	if (s->hosts.len == 0)
		return true;
	if (strcasecmp(s->header, c->header) != 0)
		return fail(why, false, "the secret %s is bound to the header %s", s->name,
			    s->header);
	if (hosts->len > 0 && count_rules(c->hosts) * count_rules(s->hosts) > PAIRS_MAX)
		return fail(why, false, "the bindings of its secrets make over %d pairs of rules",
			    PAIRS_MAX);

	struct buf both = BUF_INIT(RULES_BYTES_MAX);
	int r = rules_meet(c->hosts, s->hosts, SECRET_HOSTS_MAX, &both);

	buf_done(hosts);
	*hosts = both;
	c->hosts = buf_span(hosts);
	if (r == -E2BIG)
		return fail(why, false, "the bindings of its secrets come to over %d rules",
			    SECRET_HOSTS_MAX);
	if (r < 0)
		return fail(why, false, "the broker is out of memory");
	return both.len > 0 || fail(why, false, "the secret %s is bound to other hosts", s->name);
}

/* Takes all up to the mark, and the mark. False, with nothing taken, if there is none. */
static bool take_until(struct cursor *rest, const char *mark, struct span *before)
{
	const uint8_t *at = rest->left ? memmem(rest->at, rest->left, mark, strlen(mark)) : NULL;
	struct span passed;

	return at && cursor_take(rest, at - rest->at, before) == 0 &&
	       cursor_take(rest, strlen(mark), &passed) == 0;
}

static bool put(struct buf *value, struct span piece, struct error *why)
{
	return buf_put(value, piece.data, piece.len) == 0 ||
	       fail(why, false, "with its secrets, the header is over %llu bytes",
		    SECRET_VALUE_MAX);
}

/* A tenant could word the header so that the server quotes an operator's secret back. */
static bool is_whole_credential(struct span header, struct span before, size_t after,
				const struct secret *s, struct error *why)
{
	static const char *const schemes[] = { "", "Bearer ", "Token ", "Basic " };

	for (size_t i = 0; before.data == header.data && after == 0 && i < ARRAY_LEN(schemes); i++)
		if (before.len == strlen(schemes[i]) &&
		    strncasecmp((const char *)before.data, schemes[i], before.len) == 0)
			return true;
	return fail(why, false,
		    "the secret %s is an operator's, so it must stand alone, or after Bearer, "
		    "Token or Basic",
		    s->name);
}

bool secrets_expand(struct broker *b, const char *tenant, struct credential *c,
		    struct expansion *kept, struct error *why)
{
	struct cursor rest = cursor_of(c->value);
	struct credential expanded = *c;
	struct span text, reference;
	const struct secret *s;

	expansion_done(kept);
	kept->value = BUF_INIT(SECRET_VALUE_MAX);
	if (buf_reserve(&kept->value, SECRET_VALUE_MAX) < 0)
		return fail(why, false, "the broker is out of memory");
	for (int count = 0; take_until(&rest, REFERENCE_START, &text); count++) {
		if (count == REFERENCES_MAX)
			return fail(why, false, "a header holds at most %d secrets",
				    REFERENCES_MAX);
		if (!take_until(&rest, "}", &reference))
			return fail(why, false, "a " REFERENCE_START " has no closing brace");
		if (!(s = referred_to(b, tenant, reference, why)) ||
		    (s->managed && !is_whole_credential(c->value, text, rest.left, s, why)) ||
		    !bind_to(&expanded, s, &kept->hosts, why) || !put(&kept->value, text, why) ||
		    !put(&kept->value, s->value, why))
			return false;
	}
	if (!put(&kept->value, span_of(rest.at, rest.left), why))
		return false;
	*c = expanded;
	c->value = buf_span(&kept->value);
	return true;
}

/* A randomised reference that fits no secret stands for nothing. */
static bool each_referred(const struct broker *b, const char *tenant, struct span value,
			  bool (*fn)(void *arg, const char *name), void *arg)
{
	struct span before, reference;
	struct error unused;

	for (struct cursor rest = cursor_of(value);
	     take_until(&rest, REFERENCE_START, &before) && take_until(&rest, "}", &reference);) {
		const struct secret *s = referred_to(b, tenant, reference, &unused);
		char name[SECRET_NAME_SIZE];

		snprintf(name, sizeof(name), "%.*s", (int)reference.len, reference.data);
		if (s ? !fn(arg, s->name) : secret_name_check(name, &unused) == 0 && !fn(arg, name))
			return false;
	}
	return true;
}

bool secrets_each_name(const struct broker *b, const struct wish *wish,
		       bool (*fn)(void *arg, const char *name), void *arg)
{
	static struct egress_wish w;

	if (!wish || !wish->has_credentials)
		return true;
	wish_open(wish, &w);
	wish_close(&w);
	for (const struct credential *c = w.credentials; c < w.credentials + w.credential_count;
	     c++)
		if (c->kind == CREDENTIAL_SET && !c->stored ?
			    !each_referred(b, wish->tenant, c->value, fn, arg) :
			    !fn(arg, c->name))
			return false;
	return true;
}

void expansion_done(struct expansion *kept)
{
	buf_wipe(&kept->value);
	buf_done(&kept->hosts);
}
