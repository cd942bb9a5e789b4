#include "supervisor/broker/authorise.h"

#include <stdarg.h>
#include <stdio.h>

#include "supervisor/broker/operation.h"
#include "supervisor/broker/rights.h"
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
