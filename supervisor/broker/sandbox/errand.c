#include "supervisor/broker/sandbox/errand.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/network/network.h"
#include "supervisor/broker/tell.h"

static void finish(struct broker *b, struct errand *e, const struct refusal *obstacle)
{
	e->request = NULL;
	e->failed = obstacle;
	if (obstacle)
		e->obstacle = *obstacle;
	list_append(&b->errands_over, &e->node);
}

struct errand *errand_new(struct broker *b, const struct errand *model, const struct peer *peer,
			  const char *name, struct post *post, const struct refusal *obstacle)
{
	struct errand *e = malloc(sizeof(*e));
	struct request request = { .peer = *peer,
				   .arrived_ms = monotonic_ms(),
				   .post = post,
				   .errand = e,
				   .aside = true };

	if (!e) {
		post_release(b, &post);
		return NULL;
	}
	*e = *model;
	list_init(&e->node);
	if (!post) {
		finish(b, e, obstacle);
		return e;
	}
	snprintf(request.reference, sizeof(request.reference), "%s", name);
	snprintf(request.template_name, sizeof(request.template_name), "%s", name);
	request.template = post->order.index;
	post_announce(b, post, true);
	queue_add_errand(b, &request);
	return e;
}

static void errand_free(struct errand *e)
{
	list_remove(&e->node);
	channel_fds_done(&e->fds);
	free(e);
}

/* A start command that hangs must not keep its turn for a build that has been given up. */
void errand_cancel(struct broker *b, struct errand *e)
{
	if (!e)
		return;

	struct post *post = e->request ? e->request->post : NULL;
	bool is_last = post && e->baked && post->holders == 1 && post->order.warm == 0;

	if (e->request)
		queue_withdraw(b, e->request);
	if (is_last)
		post_dismiss(b, post);
	errand_free(e);
}

static bool record(struct broker *b, const struct errand *e, const char *sandbox,
		   const struct refusal *obstacle, struct refusal *refusal)
{
	const struct operation op = { .kind = OPERATION_RUN,
				      .peer = &e->request->peer,
				      .template = e->request->template_name,
				      .sandbox = sandbox,
				      .detail = "for a build, with the network of egress.build",
				      .obstacle = obstacle };

	return authorise(b->audit, b->trust, &op, refusal);
}

void errand_end(struct broker *b, struct errand *e, const struct refusal *obstacle)
{
	struct refusal same;

	if (e->granted)
		record(b, e, NULL, obstacle, &same);
	finish(b, e, obstacle);
}

void errand_grant(struct broker *b, struct errand *e, struct warm_slot *slot)
{
	static struct core_msg taken = { .type = CORE_TAKEN };
	cleanup_close int sealed = wish_seal_for_build(e->request->peer.tenant);
	struct refusal obstacle, refusal;

	if (sealed < 0)
		refuse(&obstacle, REFUSED_BUSY, "store the sandbox's network: %s",
		       strerror(-sealed));
	if (!record(b, e, slot->sandbox, sealed < 0 ? &obstacle : NULL, &refusal)) {
		finish(b, e, &refusal);
		return;
	}
	network_tell_core(b, slot->serial, sealed);
	taken.slot.serial = slot->serial;
	tell_core(b, &taken, NULL);
	e->fds = slot->fds;
	slot->fds.count = 0;
	shelf_drop(slot);
	finish(b, e, NULL);
}

/* An owner may cancel any of the others, so this takes the first each time. */
void errands_deliver(struct broker *b)
{
	while (!list_empty(&b->errands_over)) {
		struct errand *e = container_of(b->errands_over.next, struct errand, node);

		list_remove(&e->node);
		if (e->baked)
			e->baked(b, e->owner, e->failed ? e->obstacle.message : NULL);
		else
			e->granted(b, e->owner, e->failed ? NULL : &e->fds,
				   e->failed ? &e->obstacle : NULL);
		errand_free(e);
	}
}

void errands_done(struct broker *b)
{
	list_for_each(struct request, request, &b->runs.list)
		errand_cancel(b, request->errand);
	list_for_each(struct errand, e, &b->errands_over)
		errand_free(e);
}
