#include "supervisor/broker/authorise.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "lib/clock.h"
#include "supervisor/broker/operation.h"
#include "supervisor/broker/trail.h"

bool refuse(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
	va_list args;

	refusal->reason = reason;
	va_start(args, format);
	vsnprintf(refusal->message, sizeof(refusal->message), format, args);
	va_end(args);
	return false;
}

bool peer_is_welcome(const struct trust *trust, const struct peer *peer, struct refusal *refusal)
{
	if (!trust)
		return refuse(refusal, REFUSED_NOT_READY,
			      "the node does not know yet which certificates are revoked");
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
	if (strcasecmp(peer->role, "operator") != 0 && strcasecmp(peer->role, "client") != 0)
		return refuse(refusal, REFUSED_FORBIDDEN,
			      "the client certificate's OU must name a role: operator or client");
	return true;
}

bool peer_is_operator(const struct peer *peer)
{
	return strcasecmp(peer->role, "operator") == 0;
}

static bool role_suffices(const struct operation *op, struct refusal *refusal)
{
	return op->kind != OPERATION_ADMIN || peer_is_operator(op->peer) ||
	       refuse(refusal, REFUSED_FORBIDDEN,
		      "this needs the role operator, and the client certificate's OU is %s",
		      op->peer->role);
}

bool authorise(struct audit *audit, const struct trust *trust, const struct operation *op,
	       struct refusal *refusal)
{
	bool allowed = operation_is_own(op) ||
		       (peer_is_welcome(trust, op->peer, refusal) && role_suffices(op, refusal));

	if (allowed && op->obstacle) {
		*refusal = *op->obstacle;
		allowed = false;
	}
	return trail_record(audit, op, allowed, refusal);
}
