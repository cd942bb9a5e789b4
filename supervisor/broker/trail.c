#include "supervisor/broker/trail.h"

#include "lib/clock.h"
#include "lib/json_bytes.h"
#include "lib/log.h"
#include "supervisor/broker/account.h"
#include "supervisor/broker/operation.h"

#define TROUBLE_GAP_MS 10000

bool ration_allows(struct ration *ration)
{
	uint64_t now_ms = monotonic_ms();

	if (now_ms >= ration->until_ms) {
		ration->until_ms = now_ms + RATION_MS;
		ration->used = 0;
	}
	if (ration->used == RATION_RECORDS) {
		ration->omitted++;
		return false;
	}
	ration->used++;
	return true;
}

/* To ask after something that has gone is how a client learns that it has. */
static bool is_absence(enum refusal_reason reason)
{
	return reason == REFUSED_NO_SANDBOX || reason == REFUSED_NO_SECRET ||
	       reason == REFUSED_NO_CHECKPOINT || reason == REFUSED_NO_VOLUME ||
	       reason == REFUSED_PAUSED || reason == REFUSED_NO_TEMPLATE ||
	       reason == REFUSED_NO_BUILD || reason == REFUSED_NO_SUCH;
}

static int write_record(struct audit *audit, const struct operation *op,
			const struct refusal *refusal, struct error *err)
{
	cleanup_json json_t *record = account_of(op, refusal);

	if (!record)
		return fail(err, -ENOMEM, "there is no memory for an audit record");
	return !refusal && operation_traits(op)->synced ? audit_record_synced(audit, record, err) :
							  audit_record(audit, record, err);
}

/* The console stands in for the log: for every change, and now and then for the rest. */
static void report_unrecorded(const struct operation *op, bool goes_ahead, const struct error *err)
{
	const char *detail = op->secret_name	 ?:
				     op->item	 ?:
				     op->detail	 ?:
				     op->library ? op->template :
						   NULL;
	const struct operation_traits *traits = operation_traits(op);
	static uint64_t next_ms;

	if (!(goes_ahead &&
	      (traits->synced || operation_ends_sandbox(op) || op->storage || op->library))) {
		if (monotonic_ms() < next_ms)
			return;
		next_ms = monotonic_ms() + TROUBLE_GAP_MS;
	}
	if (goes_ahead && (operation_ends_sandbox(op) || op->kind == OPERATION_PAUSE))
		log_line("%s; the sandbox %s ends unrecorded (%s)", err->text, op->sandbox,
			 traits->name);
	else if (goes_ahead)
		log_line("%s; %s by the %s %s (serial %s) goes ahead unrecorded%s%s", err->text,
			 traits->name, op->peer->role, op->peer->name, op->peer->serial,
			 detail ? ": " : "", detail ?: "");
	else
		log_line("%s", err->text);
}

bool trail_record(struct audit *audit, const struct operation *op, bool allowed,
		  struct refusal *refusal)
{
	const struct operation_traits *traits = operation_traits(op);
	struct error err;

	if (traits->plain && (allowed ? !op->held : is_absence(refusal->reason)))
		return allowed;
	/* While the log is in trouble, an operation that would be omitted must not get by on that. */
	if (op->ration && !audit->trouble.text[0] && !ration_allows(op->ration))
		return allowed;
	if (write_record(audit, op, allowed ? NULL : refusal, &err) == 0) {
		if (op->ration)
			op->ration->omitted = 0;
		return allowed;
	}
	report_unrecorded(op, allowed && traits->recovers, &err);
	return allowed && (traits->recovers || refuse(refusal, REFUSED_UNRECORDED, "%s", err.text));
}
