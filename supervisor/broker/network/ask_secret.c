#include "supervisor/broker/network/ask_secret.h"

#include <sys/random.h>

#include "lib/aws/keys.h"
#include "lib/clock.h"
#include "supervisor/broker/network/links.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/network/vault.h"
#include "supervisor/broker/pace.h"
#include "supervisor/broker/tell.h"

struct secret_job {
	const struct secret_request *request;
	const char *tenant;
	bool by_operator;
	const struct secret *old; /* or NULL */
	struct secret fresh;
	struct refusal obstacle;
};

static bool keeps_pace(struct secret_job *e)
{
	static struct pace pace;

	return pace_allows(&pace, e->tenant, SECRET_STORES_AT_ONCE, SECRET_STORES_PER_S) ||
	       refuse(&e->obstacle, REFUSED_TOO_OFTEN,
		      "a tenant may store %d secrets at once, and then %d a second",
		      SECRET_STORES_AT_ONCE, SECRET_STORES_PER_S);
}

static bool make_random(char *text, struct refusal *obstacle)
{
	uint8_t bytes[SECRET_RANDOM_BYTES];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return refuse(obstacle, REFUSED_NOT_READY, "get random bytes: %m");
	hex_encode(text, bytes, sizeof(bytes));
	return true;
}

/* What an operator takes over inherits nothing: the tenant must not choose where that value goes. */
static bool start_from_old(struct secret_job *e)
{
	const struct secret_request *q = e->request;
	struct secret *s = &e->fresh;

	if (e->old && !e->old->damaged && (e->old->managed || !q->tenant[0])) {
		*s = *e->old;
		return true;
	}
	*s = (struct secret){ .id = SECRET_ID_PREFIX,
			      .created_ms = realtime_ms(),
			      .managed = q->tenant[0] };
	snprintf(s->tenant, sizeof(s->tenant), "%s", e->tenant);
	memcpy(s->name, q->name, sizeof(s->name));
	if (q->action != SECRET_CREATE && q->hosts.len == 0 && !q->role[0])
		return refuse(&e->obstacle, REFUSED_INVALID, "%s needs hosts (--host), as it %s",
			      s->name,
			      !e->old	      ? "is new" :
			      e->old->damaged ? "is damaged" :
						"was the tenant's own");
	return make_random(s->id + strlen(s->id), &e->obstacle) &&
	       (!q->randomized || make_random(s->token, &e->obstacle));
}

static void apply(struct secret *s, const struct secret_request *q)
{
	if (q->role[0] && !s->role[0]) {
		s->hosts = span_of(SECRET_ROLE_HOSTS, sizeof(SECRET_ROLE_HOSTS));
		s->header[0] = '\0';
	}
	if (q->role[0])
		memcpy(s->role, q->role, sizeof(s->role));
	if (q->hosts.len > 0)
		s->hosts = q->hosts;
	if (q->header[0])
		memcpy(s->header, q->header, sizeof(s->header));
	if (s->hosts.len > 0 && !s->role[0] && !s->header[0])
		memcpy(s->header, SECRET_HEADER_DEFAULT, sizeof(SECRET_HEADER_DEFAULT));
	if (q->has_expiry)
		s->expires_ms = q->expires_ms;
	if (q->has_metadata)
		s->metadata = q->metadata;
	s->value = q->value;
	s->version++;
	s->updated_ms = realtime_ms();
}

static bool value_is_sound(struct secret_job *e)
{
	const struct secret *s = &e->fresh;
	struct aws_keys keys;
	struct error why;

	if (s->value.len == 0 && e->request->role[0])
		return e->by_operator ||
		       refuse(&e->obstacle, REFUSED_FORBIDDEN,
			      "only an operator may leave out a role's value, which has the "
			      "machine's own role assume it");

	int r = secret_value_check(s->value, &why);

	if (r == 0 && s->role[0])
		r = aws_keys_parse(s->value, &keys, &why);
	explicit_bzero(&keys, sizeof(keys));
	return r == 0 || refuse(&e->obstacle, REFUSED_INVALID, "value: %s", why.text);
}

static bool is_sound(struct secret_job *e)
{
	const struct secret *s = &e->fresh;
	struct error why;

	if (secret_name_check(s->name, &why) < 0)
		return refuse(&e->obstacle, REFUSED_INVALID, "%s", why.text);
	if (s->header[0] && (s->role[0] || s->hosts.len == 0))
		return refuse(&e->obstacle, REFUSED_INVALID, "header: %s",
			      s->role[0] ? "a role signs requests, and goes in no header" :
					   "it needs hosts too");
	if (s->expires_ms && s->expires_ms <= s->updated_ms)
		return refuse(&e->obstacle, REFUSED_INVALID,
			      "the expiry of %s has passed; give a later one or none "
			      "(expires_at, ttl_ms or --ttl)",
			      s->name);
	return value_is_sound(e);
}

static bool may_store(const struct vault *vault, struct secret_job *e)
{
	struct error why;

	if (e->old && e->request->action == SECRET_CREATE)
		return refuse(&e->obstacle, REFUSED_CONFLICT, "there is a secret %s already",
			      e->old->name);
	if (!start_from_old(e))
		return false;
	apply(&e->fresh, e->request);
	return is_sound(e) &&
	       (vault_has_room(vault, &e->fresh, &why) ||
		refuse(&e->obstacle, REFUSED_CONFLICT, "%s", why.text)) &&
	       keeps_pace(e);
}

static bool can_be_done(const struct broker *b, struct secret_job *e)
{
	const struct secret_request *q = e->request;
	struct error why;

	if (q->tenant[0] && !e->by_operator)
		return refuse(&e->obstacle, REFUSED_FORBIDDEN,
			      "only an operator may name a tenant");
	if (!tenant_name_passes(e->tenant, &e->obstacle))
		return false;
	if (!secrets_are_kept(b, &why))
		return refuse(&e->obstacle, REFUSED_NOT_READY, "%s", why.text);
	if (q->action == SECRET_LIST)
		return true;
	e->old = vault_find(b->vault, e->tenant, q->name);
	if (!e->old && q->action != SECRET_PUT && q->action != SECRET_CREATE)
		return refuse(&e->obstacle, REFUSED_NO_SECRET, "there is no secret %s", q->name);
	if (q->action == SECRET_GET)
		return true;
	if (e->old && e->old->managed && !e->by_operator && q->action != SECRET_CREATE)
		return refuse(&e->obstacle, REFUSED_FORBIDDEN,
			      "an operator stored the secret %s, and only an operator may change "
			      "or delete it",
			      e->old->name);
	return q->action == SECRET_DELETE || may_store(b->vault, e);
}

/* For the audit log: where it may go, cut to fit. */
static const char *describe(const struct secret *s, char text[USE_DETAIL_SIZE])
{
	struct cursor hosts = cursor_of(s->hosts);
	const char *rule, *gap = " for ";

	snprintf(text, USE_DETAIL_SIZE, "%s", s->role[0] ? s->role : s->header);
	for (size_t len; len = strlen(text), cursor_string(&hosts, &rule) == 0; gap = "; ")
		snprintf(text + len, USE_DETAIL_SIZE - len, "%s%s", gap, rule);
	return text[0] ? text : NULL;
}

static bool change(struct broker *b, struct secret_job *e)
{
	struct error err;
	int r = e->request->action == SECRET_DELETE ? vault_remove(b->vault, e->old, &err) :
						      vault_put(b->vault, &e->fresh, &err);

	e->old = NULL;
	links_refresh(b, e->tenant);
	return r == 0 || refuse(&e->obstacle, REFUSED_NOT_READY, "%s", err.text);
}

static void answer(struct broker *b, uint64_t id, const struct secret_job *e)
{
	static struct broker_msg m = { .type = BROKER_SECRETS };
	static uint8_t room[SECRET_PAGE_BYTES];
	struct buf page = { room, 0, sizeof(room), room, sizeof(room) };
	const struct secret_request *q = e->request;
	const struct secret *one;

	m.id = id;
	m.page.more = false;
	if (q->action == SECRET_LIST) {
		struct secret_row row = vault_row(b->vault, e->tenant, q->name);

		for (size_t i = 0; i < row.count && !m.page.more; i++)
			m.page.more = i == q->limit ||
				      wire_encode(secret_fields, row.at[i], &page) < 0;
	} else if ((one = vault_find(b->vault, e->tenant,
				     e->fresh.name[0] ? e->fresh.name : q->name))) {
		wire_encode(secret_fields, one, &page);
	}
	m.page.records = buf_span(&page);
	tell_gateway(b, &m, NULL);
}

void ask_secret(struct broker *b, const struct broker_msg *m)
{
	const struct secret_request *q = &m->secret;
	struct secret_job e = { .request = q,
				.tenant = q->tenant[0] ? q->tenant : m->peer.tenant,
				.by_operator = peer_is_operator(&m->peer) };
	struct operation op = { .kind = OPERATION_SECRET, .peer = &m->peer, .secret = q };
	char name[SECRET_NAME_SIZE], detail[USE_DETAIL_SIZE];

	if (!peer_is_welcome(b->trust, &m->peer, &e.obstacle) || !can_be_done(b, &e))
		op.obstacle = &e.obstacle;
	memcpy(name, e.old ? e.old->name : q->name, sizeof(name));
	op.secret_name = name[0] ? name : NULL;
	op.detail = describe(&e.fresh, detail);
	if (!permit(b, m->id, &op))
		return;
	if (!secret_action_changes(q->action) || change(b, &e)) {
		answer(b, m->id, &e);
		return;
	}
	/* A second record says that it did not come about. */
	op.obstacle = &e.obstacle;
	permit(b, m->id, &op);
}
