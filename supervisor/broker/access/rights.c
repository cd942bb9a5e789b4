#include "supervisor/broker/access/rights.h"

#include <strings.h>

#include "lib/clock.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/templates.h"

#define HOLDERS (ROLE_CLIENT | ROLE_OPERATOR)
#define SANDBOX_USERS (HOLDERS | ROLE_KEY | ROLE_GUEST)

static const struct {
	const char *name;
	uint32_t role;
} certified[] = {
	{ "client", ROLE_CLIENT },   { "operator", ROLE_OPERATOR }, { "approver", ROLE_APPROVER },
	{ "auditor", ROLE_AUDITOR }, { "monitor", ROLE_MONITOR },
};

static const bool keys_may_store[STORAGE_ACTIONS] = {
	[STORAGE_PAUSE] = true,	 [STORAGE_CHECKPOINT] = true,  [STORAGE_ROLLBACK] = true,
	[STORAGE_FORK] = true,	 [STORAGE_LIST] = true,	       [STORAGE_SHOW] = true,
	[STORAGE_REMOVE] = true, [STORAGE_MAKE_VOLUME] = true, [STORAGE_READ] = true,
	[STORAGE_WRITE] = true,	 [STORAGE_PUSH] = true,	       [STORAGE_COMMIT] = true,
	[STORAGE_RETAIN] = true,
};

static uint32_t certificate_role(const struct peer *peer)
{
	for (size_t i = 0; i < ARRAY_LEN(certified); i++)
		if (strcasecmp(peer->role, certified[i].name) == 0)
			return certified[i].role;
	return 0;
}

uint32_t peer_role(const struct peer *peer)
{
	if (peer->guest[0])
		return ROLE_GUEST;
	return peer->key[0] ? ROLE_KEY : certificate_role(peer);
}

bool peer_is_operator(const struct peer *peer)
{
	return peer_role(peer) == ROLE_OPERATOR;
}

bool tenant_name_passes(const char *name, struct refusal *refusal)
{
	return tenant_name_is_sound(name) ||
	       refuse(refusal, REFUSED_INVALID,
		      "a tenant's name is 1 to %d letters, digits, spaces, dots, dashes and "
		      "underscores",
		      TENANT_NAME_MAX);
}

static bool certificate_is_welcome(const struct trust *trust, const struct peer *peer,
				   struct refusal *refusal)
{
	if (trust_revokes(trust, peer))
		return refuse(refusal, REFUSED_REVOKED, "the client certificate has been revoked");
	/* A connection can outlive the certificate that opened it. */
	if (clock_ns(CLOCK_REALTIME) / NS_PER_S > peer->not_after_s)
		return refuse(refusal, REFUSED_EXPIRED, "the client certificate has expired");
	if (!tenant_name_is_sound(peer->tenant))
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "the client certificate's O must name a tenant, in 1 to %d letters, "
			      "digits, spaces, dots, dashes and underscores",
			      TENANT_NAME_MAX);
	return certificate_role(peer) ||
	       refuse(refusal, REFUSED_FORBIDDEN,
		      "the client certificate's OU must name a role: operator, client, approver, "
		      "auditor or monitor");
}

bool peer_is_welcome(const struct trust *trust, const struct peer *peer, struct refusal *refusal)
{
	if (!trust)
		return refuse(refusal, REFUSED_NOT_READY,
			      "the node does not know yet which certificates are revoked");
	if (peer->guest[0])
		return tenant_name_is_sound(peer->tenant) ||
		       refuse(refusal, REFUSED_FORBIDDEN, "the sandbox has no tenant");
	if (!certificate_is_welcome(trust, peer, refusal))
		return false;
	if (!peer->key[0])
		return true;
	if (!(certificate_role(peer) & HOLDERS))
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "a key is shown with a client's or an operator's certificate, and "
			      "this one's OU is %s",
			      peer->role);
	return keys_find(trust->keys, peer) ||
	       refuse(refusal, REFUSED_BAD_KEY,
		      "the API key has expired, has been revoked, or is not one of this tenant's "
		      "on this node");
}

static bool only_looks(enum template_action action)
{
	return action == TEMPLATE_LIST || action == TEMPLATE_SHOW;
}

/* An operator may do anything besides. */
static uint32_t roles_for(const struct operation *op)
{
	if (op->traits)
		return op->traits->roles;
	switch (op->kind) {
	case OPERATION_RUN:
	case OPERATION_CREATE:
	case OPERATION_LIST:
	case OPERATION_USE:
	case OPERATION_RESUME:
		return SANDBOX_USERS;
	case OPERATION_STORAGE:
		return keys_may_store[op->storage->action] ? HOLDERS | ROLE_KEY : HOLDERS;
	case OPERATION_TEMPLATE:
		return only_looks(op->library->action) ? HOLDERS | ROLE_KEY : HOLDERS;
	case OPERATION_NODE:
	case OPERATION_SECRET:
	case OPERATION_PUBLISH:
		return HOLDERS;
	default:
		return ROLE_OPERATOR;
	}
}

static const char *least_role(uint32_t roles)
{
	for (size_t i = 0; i < ARRAY_LEN(certified); i++)
		if (roles & certified[i].role & ~ROLE_OPERATOR)
			return certified[i].name;
	return "operator";
}

bool role_suffices(const struct operation *op, struct refusal *refusal)
{
	uint32_t role = peer_role(op->peer), roles = roles_for(op) | ROLE_OPERATOR;

	if (role & roles)
		return true;
	if (role & (ROLE_KEY | ROLE_GUEST))
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "this needs a certificate with the role %s, and %s may not do it",
			      least_role(roles), role == ROLE_KEY ? "a minted key" : "a sandbox");
	return refuse(refusal, REFUSED_FORBIDDEN,
		      "this needs the role %s, and the client certificate's OU is %s",
		      least_role(roles), op->peer->role);
}

/* Returns false for a question whose handler acts on nothing before it has named its roles. */
static bool operation_of(const struct broker_msg *m, struct operation *op, enum caller *caller)
{
	switch (m->type) {
	case BROKER_ASK_NODE:
		op->kind = OPERATION_NODE;
		return true;
	case BROKER_ASK_RUN:
		op->kind = OPERATION_RUN;
		op->command = m->run.command;
		return true;
	case BROKER_ASK_CREATE:
		op->kind = OPERATION_CREATE;
		return true;
	case BROKER_ASK_LIST:
		op->kind = OPERATION_LIST;
		return true;
	case BROKER_ASK_USE:
		op->kind = OPERATION_USE;
		op->use = &m->use;
		op->sandbox = m->use.pass.sandbox[0] ? m->use.pass.sandbox : NULL;
		*caller = m->use.pass.caller;
		return true;
	case BROKER_ASK_SECRET:
		op->kind = OPERATION_SECRET;
		op->secret = &m->secret;
		op->secret_name = m->secret.name[0] ? m->secret.name : NULL;
		return true;
	case BROKER_ASK_STORAGE:
		*op = storage_operation(m, NULL);
		*caller = m->storage.caller;
		return true;
	case BROKER_ASK_TEMPLATE:
		*op = template_operation(&m->peer, &m->library);
		*caller = m->library.caller;
		return true;
	default:
		return false;
	}
}

/* E2B's SDKs delete a checkpoint as if it were a template. It is then judged as what it is. */
static bool removes_checkpoint(const struct broker *b, const struct broker_msg *m)
{
	return m->type == BROKER_ASK_TEMPLATE && m->library.action == TEMPLATE_REMOVE &&
	       m->library.or_checkpoint && m->peer.key[0] &&
	       catalog_find(b, m->peer.tenant, ITEM_CHECKPOINT, m->library.name);
}

bool rights_turn_away(struct broker *b, const struct broker_msg *m)
{
	static const struct operation_traits showing = { "key.use", .roles = ROLE_KEY };
	struct operation op = { .peer = &m->peer };
	enum caller caller = CALLER_HOLDER;
	struct refusal obstacle;

	/* The first three have no peer, and the last gets no answer. */
	if (m->type == BROKER_CANCEL || m->type == BROKER_ASK_KEEP || m->type == BROKER_TALLY ||
	    m->type == BROKER_OUTCOME || (peer_role(&m->peer) & HOLDERS))
		return false;

	bool is_known = operation_of(m, &op, &caller);

	/* Through a tunnel, anybody can show a key. */
	if (m->peer.key[0] && !peer_is_welcome(b->trust, &m->peer, &obstacle)) {
		op.kind = is_known ? op.kind : OPERATION_NAMED;
		op.traits = is_known ? NULL : &showing;
		caller = CALLER_ANONYMOUS;
	} else if (!is_known || role_suffices(&op, &obstacle) || removes_checkpoint(b, m)) {
		return false;
	}
	op.obstacle = &obstacle;
	op.ration = caller == CALLER_HOLDER ? NULL : &b->strangers;
	permit(b, m->id, &op);
	return true;
}
