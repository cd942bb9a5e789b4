#include "supervisor/broker/access/authorise.h"

#include <stdarg.h>
#include <stdio.h>

#include "supervisor/broker/access/operation.h"
#include "supervisor/broker/access/rights.h"
#include "supervisor/broker/audit/trail.h"
#include "supervisor/broker/broker.h"
#include "supervisor/broker/drain.h"
#include "supervisor/broker/meters.h"

#define RULE_MARK_WORDS "; the rule is"
#define RULE_MARK RULE_MARK_WORDS " "

bool refuse(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
	va_list args;

	refusal->reason = reason;
	va_start(args, format);
	vsnprintf(refusal->message, sizeof(refusal->message), format, args);
	va_end(args);
	return false;
}

const struct refusal no_memory = { REFUSED_BUSY, "the broker is out of memory" };

bool refuse_no_memory(struct refusal *refusal)
{
	*refusal = no_memory;
	return false;
}

bool refuse_by_rule(struct refusal *refusal, enum refusal_reason reason, const char *rule,
		    const char *format, ...)
{
	char what[ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	/* It may quote the asker, who must not choose the record's rule. */
	for (char *mark = what; (mark = strstr(mark, RULE_MARK_WORDS));)
		*mark = ',';
	return refuse(refusal, reason, "%s" RULE_MARK "%s", what, rule);
}

const char *refusal_rule(const struct refusal *refusal)
{
	bool has_one = refusal->reason == REFUSED_BY_POLICY ||
		       refusal->reason == REFUSED_OVER_SHARE;
	const char *mark = has_one ? strstr(refusal->message, RULE_MARK) : NULL;

	return mark ? mark + strlen(RULE_MARK) : NULL;
}

struct peer peer_of_tenant(const char *tenant)
{
	struct peer peer = { .not_after_s = 0 };

	memcpy(peer.tenant, tenant, strnlen(tenant, TENANT_NAME_MAX));
	return peer;
}

bool authorise(struct audit *audit, const struct trust *trust, const struct operation *op,
	       struct refusal *refusal)
{
	bool allowed = operation_is_own(op) ||
		       (peer_is_welcome(trust, op->peer, refusal) && role_suffices(op, refusal));

	if (allowed && audit->broker && !operation_is_own(op))
		allowed = drain_allows(audit->broker, op, refusal);
	if (allowed && op->obstacle) {
		*refusal = *op->obstacle;
		allowed = false;
	}
	if (!allowed && audit->broker)
		meters_refusal(audit->broker->meters, op, refusal->reason);
	return trail_record(audit, op, allowed, refusal);
}
