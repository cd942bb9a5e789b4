#include "supervisor/broker/policy/ask_policy.h"

#include "lib/msg/policy_msg.h"
#include "lib/sha256.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/plans.h"
#include "supervisor/broker/policy/policies.h"
#include "supervisor/broker/policy/standing.h"
#include "supervisor/broker/tell.h"

#define READERS (ROLE_CLIENT | ROLE_AUDITOR)

static const struct operation_traits traits[POLICY_ACTIONS] = {
	[POLICY_SHOW] = { "policy.show", .roles = READERS, .plain = true },
	[POLICY_APPLY] = { "policy.apply", .roles = ROLE_OPERATOR, .synced = true },
	[POLICY_REMOVE] = { "policy.remove", .roles = ROLE_OPERATOR, .synced = true },
	[POLICY_EXPLAIN] = { "policy.explain", .roles = READERS | ROLE_KEY, .plain = true },
};

struct task {
	struct policy_request q;
	const struct peer *peer;
	const char *tenant; /* empty for the node */
	struct authority authority;
	struct refusal obstacle;
};

static bool find_tenant(struct task *t)
{
	const char *named = t->q.source.tenant;
	bool by_operator = peer_is_operator(t->peer);

	t->tenant = named[0] || (by_operator && t->q.action != POLICY_EXPLAIN) ? named :
										 t->peer->tenant;
	if (!by_operator && strcmp(t->tenant, t->peer->tenant) != 0)
		return refuse(&t->obstacle, REFUSED_FORBIDDEN,
			      "only an operator may name another tenant");
	return !named[0] || tenant_name_passes(named, &t->obstacle);
}

static bool find_authority(const struct broker *b, struct task *t)
{
	struct authority *a = &t->authority;
	bool is_own = strcmp(t->tenant, t->peer->tenant) == 0;

	if (t->q.sandbox[0]) {
		const struct standing *s = standing_of_sandbox(b, t->q.sandbox);

		if (!s || strcmp(s->maker.tenant, t->tenant) != 0 ||
		    (is_own && !standing_is_seen_by(b, s, t->peer)))
			return refuse(&t->obstacle, REFUSED_NO_SANDBOX,
				      "there is no running sandbox %s", t->q.sandbox);
		standing_authority(b, s, a);
	} else if (is_own) {
		peer_authority(b, t->peer, a);
	} else {
		policies_authority(b->policies, t->tenant, a);
	}
	if (t->q.source.policy.len == 0)
		return true;
	if (a->count == LEVELS_MAX)
		return refuse(&t->obstacle, REFUSED_INVALID, "policy: there are %d levels already",
			      LEVELS_MAX);
	a->levels[a->count++] = (struct level){ .kind = LEVEL_SANDBOX,
						.policy = t->q.source.policy };
	return true;
}

static bool can_be_done(const struct broker *b, struct task *t)
{
	if (!peer_is_welcome(b->trust, t->peer, &t->obstacle) || !find_tenant(t))
		return false;
	if (t->q.action == POLICY_EXPLAIN)
		return find_authority(b, t);
	if (t->q.action == POLICY_SHOW)
		return true;
	if (!b->policies || b->state_dir < 0)
		return refuse(&t->obstacle, REFUSED_NOT_READY,
			      "this node keeps no policies, as its state disk is missing; `kiln "
			      "status` says why");
	return t->q.action == POLICY_REMOVE || policies_have_room(b->policies, t->tenant) ||
	       refuse(&t->obstacle, REFUSED_CONFLICT,
		      "at most %d tenants have a policy; remove some", TENANT_POLICIES_MAX);
}

static struct ruling judge(const struct broker *b, const struct authority *a,
			   const struct policy_request *q)
{
	if (q->name[0])
		return policy_judge_name(a, q->named, q->name);

	struct ruling ruling = policy_judge_deed(a, &q->deed);

	plans_narrow(b, a, &q->deed, &ruling);
	return ruling;
}

static void explain(struct broker *b, uint64_t id, const struct task *t)
{
	struct explanation e = { .ruling = judge(b, &t->authority, &t->q),
				 .count = t->authority.count };

	for (uint32_t i = 0; i < e.count; i++) {
		const struct authority alone = { .count = 1, .levels = { t->authority.levels[i] } };

		e.levels[i].level = alone.levels[0];
		e.levels[i].level.policy = span_of(NULL, 0);
		e.levels[i].ruling = judge(b, &alone, &t->q);
	}
	tell_encoded(b, id, explanation_fields, &e, NULL);
}

static void show(struct broker *b, uint64_t id, const char *tenant)
{
	cleanup_buf struct buf text = BUF_INIT(POLICY_TEXT_MAX);
	struct policy_source source = {};
	struct authority a;

	snprintf(source.tenant, sizeof(source.tenant), "%s", tenant);
	policies_authority(b->policies, tenant, &a);
	source.exists = a.count > 0 && strcmp(a.levels[a.count - 1].name, tenant) == 0;
	if (source.exists)
		source.policy = a.levels[a.count - 1].policy;
	if (source.exists && policies_read_text(b->policies, tenant, &text) == 0 &&
	    policy_text_fits(source.policy, buf_span(&text)))
		source.text = buf_span(&text);
	tell_encoded(b, id, policy_source_fields, &source, NULL);
}

/* Which policy it is, and which text: that is the SHA-256 of the operator's file. */
static json_t *describe_change(const struct task *t)
{
	struct span text = t->q.source.text;
	char digest[DIGEST_SIZE];

	sha256_of(text, digest);
	return json_pack("{s:s,s:s*,s:s*}", "level", t->tenant[0] ? "tenant" : "node", "for_tenant",
			 t->tenant[0] ? t->tenant : NULL, "sha256", text.len > 0 ? digest : NULL);
}

static bool change(struct broker *b, struct task *t)
{
	const struct policy_source *s = &t->q.source;
	struct error err;
	int r = t->q.action == POLICY_APPLY ?
			policies_put(b->policies, t->tenant, s->policy, s->text, &err) :
			policies_remove(b->policies, t->tenant, &err);

	if (r < 0)
		return refuse(&t->obstacle, REFUSED_NOT_READY,
			      "%s; the old policy is still in force", err.text);
	standings_review(b, t->tenant[0] ? t->tenant : NULL);
	return true;
}

void ask_policy(struct broker *b, const struct broker_msg *m)
{
	struct task t = { .peer = &m->peer };

	if (wire_decode(policy_request_fields, &t.q, m->body) < 0) {
		refuse(&t.obstacle, REFUSED_INVALID, "the question about a policy cannot be read");
		tell_refusal(b, m->id, &t.obstacle);
		return;
	}

	bool changes = t.q.action == POLICY_APPLY || t.q.action == POLICY_REMOVE;
	bool possible = can_be_done(b, &t);
	cleanup_json json_t *extra = changes && possible && peer_is_operator(t.peer) ?
					     describe_change(&t) :
					     NULL;
	struct operation op = { .kind = OPERATION_NAMED,
				.peer = t.peer,
				.traits = &traits[t.q.action],
				.obstacle = possible ? NULL : &t.obstacle,
				.extra = extra };

	if (!permit(b, m->id, &op))
		return;
	if (t.q.action == POLICY_EXPLAIN) {
		explain(b, m->id, &t);
	} else if (!changes || change(b, &t)) {
		show(b, m->id, t.tenant);
	} else {
		/* A second record says that it did not come about. */
		op.obstacle = &t.obstacle;
		permit(b, m->id, &op);
	}
}
