#include "supervisor/broker/sandbox/request_answer.h"

#include "lib/clock.h"
#include "supervisor/broker/audit/outcomes.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/sandbox/errand.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/tell.h"

static struct operation operation_of(const struct request *request)
{
	struct operation op = request_operation(request);

	if (request->cargo && request->cargo->describe)
		request->cargo->describe(request->cargo, &op);
	return op;
}

void request_refuse(struct broker *b, const struct request *request, const struct refusal *obstacle)
{
	struct operation op = operation_of(request);

	op.obstacle = obstacle;
	if (request->errand)
		errand_end(b, request->errand, obstacle);
	else
		permit(b, request->id, &op);
}

/* Before the grant: a run outlives us, and the next broker must know whose it is. */
static bool keep_standing(struct broker *b, const struct request *request)
{
	struct refusal why;

	if (standing_keep(b, request->standing, &why))
		return true;
	standing_end(b, request->standing, why.message);
	outcomes_cancel(b, request->id);
	tell_refusal(b, request->id, &why);
	return false;
}

bool request_grant(struct broker *b, struct request *request, struct warm_slot *slot,
		   enum sandbox_start start)
{
	static struct broker_msg m = { .type = BROKER_GRANT };
	static struct core_msg taken = { .type = CORE_TAKEN };
	cleanup_close int sealed = request->wish ? wish_seal(request->wish) : -1;
	struct operation op = operation_of(request);
	struct refusal obstacle;

	op.sandbox = slot->sandbox;
	m.terms = span_of(NULL, 0);
	if (request->standing->kind == STANDING_RUN &&
	    !deeds_run_terms(b, request->standing, &request->leave, &m.terms, &obstacle))
		op.obstacle = &obstacle;
	else
		op.rule = request->leave.rule;
	if (request->wish && sealed < 0) {
		refuse(&obstacle, REFUSED_BUSY, "store the sandbox's network: %s",
		       strerror(-sealed));
		op.obstacle = &obstacle;
	}
	if (!op.obstacle && request->cargo && request->cargo->load &&
	    !request->cargo->load(b, request, slot, &obstacle)) {
		op.obstacle = &obstacle;
		permit(b, request->id, &op);
		shelf_drop(slot);
		return false;
	}
	if (!permit(b, request->id, &op)) {
		if (request->cargo)
			shelf_drop(slot);
		return false;
	}
	if (request->wish)
		network_tell_core(b, slot->serial, sealed);
	/* Core hears first: should we die between the two, the lease closes and the slot ends. */
	taken.slot.serial = slot->serial;
	if (!slot->revived)
		tell_core(b, &taken, NULL);
	standing_begin(b, request->standing, slot->serial, slot->sandbox);
	meters_start(b->meters, request->standing, start, monotonic_ms() - request->arrived_ms);
	if (!keep_standing(b, request)) {
		shelf_drop(slot);
		return false;
	}
	if (request->sandbox) {
		request->sandbox->wish = wish_hold(request->wish);
		request->sandbox->record.mounts = request->mounts;
		life_begin(b, request->sandbox, slot);
		request->sandbox = NULL;
		return true;
	}
	m.id = request->id;
	m.grant.start = start;
	m.grant.bay = 0;
	m.mounts = request->mounts;
	m.variables = admit_variables(b, request->standing);
	memcpy(m.grant.sandbox, slot->sandbox, sizeof(m.grant.sandbox));
	memcpy(m.grant.template, request->template_name, sizeof(m.grant.template));
	tell_gateway(b, &m,
		     &(struct channel_fds){
			     { slot->fds.fd[GRANT_FD_AGENT], slot->fds.fd[GRANT_FD_LEASE] },
			     GRANT_FDS });
	shelf_drop(slot);
	return true;
}
