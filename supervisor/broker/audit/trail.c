#include "supervisor/broker/audit/trail.h"

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/operation.h"
#include "supervisor/broker/audit/account.h"
#include "supervisor/broker/audit/allowance.h"
#include "supervisor/broker/policy/standing.h"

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

bool trail_is_light(const struct broker *b, const struct standing *s)
{
	struct authority authority;

	standing_authority(b, s, &authority);
	return policy_audits_lightly(&authority);
}

/* For one that is allowed. Whatever has needed an approver is never routine. */
static bool is_spared(const struct broker *b, const struct operation *op)
{
	struct authority authority;

	if (!b || !operation_traits(op)->routine || op->held || (op->approval && op->approval[0]))
		return false;
	if (op->standing)
		return trail_is_light(b, op->standing);
	peer_authority(b, op->peer, &authority);
	return policy_audits_lightly(&authority);
}

/* The sandbox whose guest causes it, or NULL. */
static struct standing *cause_of(const struct broker *b, const struct operation *op)
{
	if (b && op->peer->guest[0])
		return standing_of_sandbox(b, op->peer->guest) ?: op->standing;
	return b && operation_traits(op)->metered ? op->standing : NULL;
}

static int write_record(struct audit *audit, const struct operation *op, json_t *record,
			bool allowed, struct error *err)
{
	if (!record)
		return fail(err, -ENOMEM, "there is no memory for an audit record");
	return allowed && operation_traits(op)->synced ? audit_record_synced(audit, record, err) :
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

static bool write_decision(struct audit *audit, const struct operation *op, bool allowed,
			   struct refusal *refusal)
{
	const struct operation_traits *traits = operation_traits(op);
	struct standing *cause = cause_of(audit->broker, op);
	cleanup_json json_t *record = account_of(op, allowed ? NULL : refusal);
	bool folds = cause && (traits->metered || !allowed) && !op->ration &&
		     !audit->trouble.text[0];
	cleanup_free char *text = folds && record ? json_dumps(record, JSON_COMPACT) : NULL;
	enum allowance_verdict verdict = ALLOWANCE_GRANTED;
	struct refusal spent;
	struct error err;

	if (text && allowed && traits->routine &&
	    allowance_sums_up(audit->broker, cause, record, text))
		return true;
	/* A guest that is over its allowance may still end what it has made. */
	if (cause && !(allowed && traits->recovers))
		verdict = allowance_ask(audit->broker, cause, text, &spent);
	if (verdict == ALLOWANCE_SPENT && allowed)
		*refusal = spent;
	if (verdict != ALLOWANCE_GRANTED)
		return allowed && verdict == ALLOWANCE_REPEATED;
	if (write_record(audit, op, record, allowed, &err) < 0) {
		report_unrecorded(op, allowed && traits->recovers, &err);
		return allowed &&
		       (traits->recovers || refuse(refusal, REFUSED_UNRECORDED, "%s", err.text));
	}
	if (cause)
		allowance_charge(audit->broker, cause, text);
	if (op->ration)
		op->ration->omitted = 0;
	return allowed;
}

bool trail_record(struct audit *audit, const struct operation *op, bool allowed,
		  struct refusal *refusal)
{
	if (operation_traits(op)->plain && (allowed ? !op->held : is_absence(refusal->reason)))
		return allowed;
	if (allowed && is_spared(audit->broker, op))
		return true;
	/* While the log is in trouble, an operation that would be omitted must not get by on that. */
	if (op->ration && !audit->trouble.text[0] && !ration_allows(op->ration))
		return allowed;
	return write_decision(audit, op, allowed, refusal);
}
