#include "supervisor/egress/dial.h"

#include "supervisor/egress/address.h"
#include "supervisor/egress/egress.h"

/* With every place taken, an attempt gives way to the next address after this long. */
#define GIVE_WAY_MS 2500

static bool judge_by(const struct egress_policy *policy, struct target *target, struct error *why)
{
	/* What is refused anyway is told by its range, which says nothing of the node. */
	target->own = false;
	if (!judge_target(policy, target, NULL, NULL, why))
		return false;
	target->own = target->address.family && egress.setup.is_own(&target->address);
	return !target->own || judge_target(policy, target, NULL, NULL, why);
}

bool dial_may_reach(struct target *target, struct error *why)
{
	bool granted = judge_by(&egress.order->policy, target, why);

	/* A policy's rule is named first: to ask for the host would not help. */
	return order_policies_allow(egress.order, target, NULL, NULL, why) && granted;
}

/* A proxy gets all that is sent, and nobody is asked about it. */
static bool policies_allow_proxy(const struct target *target, struct error *why)
{
	const struct authority *a = &egress.order->authority;
	struct ruling ruling = policy_judge_target(a, target, NULL, NULL);

	if (ruling.verdict != VERDICT_ALLOW)
		return fail(why, false, "the sandbox's proxy is " BY_POLICY "%s", ruling.rule);
	return !policy_needs_requests(a, target) ||
	       fail(why, false, "a policy has methods or paths for the sandbox's proxy");
}

bool dial_may_proxy(struct target *target, struct error *why)
{
	struct span ceiling = egress.order->policy.ceiling;
	const struct egress_policy policy = { .ceiling = ceiling, .allow = ceiling };

	if (judge_by(&policy, target, why) && !judge_needs_requests(&policy, target))
		return policies_allow_proxy(target, why);
	return fail(why, false,
		    "the sandbox's proxy is not in the node's egress.allow, which must have its "
		    "host and port with no method or path, and its range if that is closed");
}

bool dial_pick(const struct addresses *addresses, uint32_t *next, dial_judge *judge,
	       struct target *target, struct error *why)
{
	struct error later;

	for (; *next < addresses->count; why = &later) {
		target->address = addresses->all[(*next)++];
		if (judge(target, why))
			return true;
	}
	return false;
}

void dial_init(struct dial *d, const struct target *target, const struct addresses *addresses,
	       dial_judge *judge, int receive_bytes, struct task *task)
{
	*d = (struct dial){
		.target = *target,
		.judge = judge,
		.addresses = *addresses,
		.receive_bytes = receive_bytes,
		.task = task,
		.deadline_ms = loop_now_ms() + DIAL_WAIT_MS,
	};
	for (size_t i = 0; i < DIAL_ATTEMPTS_MAX; i++)
		d->attempts[i].socket = WATCH_INIT;
}

void dial_done(struct dial *d)
{
	for (size_t i = 0; d->task && i < DIAL_ATTEMPTS_MAX; i++)
		watch_stop(&d->attempts[i].socket);
}

static void give_up(struct dial *d, struct attempt *a, int error)
{
	/* That the node lacks one family would hide what the other's server said. */
	if (!d->error || (error != -ENETUNREACH && error != -EADDRNOTAVAIL))
		d->error = error;
	watch_stop(&a->socket);
	a->since_ms = 0;
	d->next_ms = 0;
}

static int outcome(const struct watch *socket)
{
	int error = 0;
	socklen_t len = sizeof(error);

	if (!socket->writable)
		return -EINPROGRESS;
	if (socket->has_mark && getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &error, &len) < 0)
		return -errno;
	return -error;
}

static void try_more(struct dial *d, struct error *why)
{
	while (d->next < d->addresses.count && task_reached(d->task, d->next_ms)) {
		struct attempt *a = d->attempts;

		for (size_t i = 1; i < DIAL_ATTEMPTS_MAX; i++)
			if (d->attempts[i].since_ms < a->since_ms)
				a = &d->attempts[i];
		if (a->socket.fd >= 0 && !task_reached(d->task, a->since_ms + GIVE_WAY_MS))
			return;
		if (!dial_pick(&d->addresses, &d->next, d->judge, &d->target, why))
			return;
		watch_stop(&a->socket);
		a->address = d->target.address;
		a->since_ms = loop_now_ms();
		d->next_ms = a->since_ms + DIAL_STAGGER_MS;

		int r = address_connect(&a->address, d->target.port, SOCK_STREAM, d->receive_bytes);

		if (r < 0 || (r = watch_start(&a->socket, r, d->task)) < 0)
			give_up(d, a, r);
	}
}

int dial_advance(struct dial *d, struct error *why)
{
	bool waiting = false;

	for (struct attempt *a = d->attempts; a < d->attempts + DIAL_ATTEMPTS_MAX; a++) {
		int r = outcome(&a->socket);

		if (r == 0) {
			int fd = watch_release(&a->socket);

			d->target.address = a->address;
			dial_done(d);
			return fd;
		}
		if (r != -EINPROGRESS)
			give_up(d, a, r);
	}
	try_more(d, why);
	for (size_t i = 0; i < DIAL_ATTEMPTS_MAX; i++)
		waiting |= d->attempts[i].socket.fd >= 0;
	if (waiting && !task_reached(d->task, d->deadline_ms))
		return -EINPROGRESS;
	if (waiting)
		return fail(why, -EIO, "it did not answer in %d s", DIAL_WAIT_MS / 1000);
	return d->error ? fail(why, -EIO, "%s", strerror(-d->error)) : -EACCES;
}
