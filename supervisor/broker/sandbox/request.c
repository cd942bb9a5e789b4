#include "supervisor/broker/sandbox/request.h"

#include <stdio.h>

#include "lib/clock.h"
#include "supervisor/broker/network/admit.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/children.h"
#include "supervisor/broker/policy/labels.h"

struct request request_of(const struct broker *b, const struct broker_msg *m, const char *template)
{
	struct request request = { .id = m->id, .peer = m->peer, .arrived_ms = monotonic_ms() };

	request.review_ms = request.arrived_ms + b->node.queue_timeout_ms;
	snprintf(request.reference, sizeof(request.reference), "%s",
		 template[0] ? template : b->node.default_template);
	memcpy(request.template_name, request.reference,
	       MIN(strcspn(request.reference, ":"), sizeof(request.template_name) - 1));
	return request;
}

struct operation request_operation(const struct request *request)
{
	return (struct operation){
		.kind = request->sandbox ? OPERATION_CREATE : OPERATION_RUN,
		.peer = &request->peer,
		.template = request->reference,
		.item = request->post && request->post->order.item[0] ? request->post->order.item :
									NULL,
		.command = request->sandbox ? NULL : request->command,
		.life_ms = request->sandbox ? request->sandbox->life_ms : 0,
		.wish = request->wish,
		.mounts = &request->mounts,
		.standing = request->standing,
		.approval = request->leave.approval,
	};
}

/* A client may name a volume by its id, and a policy never does. */
static bool name_volumes(const struct broker *b, struct standing *s,
			 const struct volume_mounts *asked)
{
	struct volume_mounts mounts = *asked;

	for (struct volume_mount *v = mounts.at; v < mounts.at + mounts.count; v++) {
		const struct entry *e = catalog_find(b, s->maker.tenant, ITEM_VOLUME, v->name);

		if (e) {
			memcpy(v->name, e->name, sizeof(v->name));
			memcpy(v->id, e->item.id, sizeof(v->id));
		}
	}
	return standing_set_mounts(s, &mounts);
}

bool request_admit(struct broker *b, const struct broker_msg *m, struct request *request,
		   const struct template_status *size, const struct standing *source,
		   struct refusal *obstacle)
{
	struct standing *s = request->standing = standing_new(
		b, &m->peer, request->sandbox ? STANDING_LASTING : STANDING_RUN, obstacle);

	if (!s || (source && !standing_inherit(s, source, obstacle)) ||
	    !standing_narrow(s, m->policy, obstacle) ||
	    !admit_first(b, m, &request->wish, obstacle))
		return false;
	if (!(source ? standing_set_mounts(s, source->mounts) : name_volumes(b, s, &m->mounts)))
		return refuse_no_memory(obstacle);
	memcpy(s->template, source ? source->template : size->name, sizeof(s->template));
	s->cpus = size->cpus;
	s->memory_bytes = size->memory_bytes;
	s->disk_bytes = size->disk_bytes;
	standing_set_wish(s, request->wish);
	/* Its family and its volumes get them once it has been let in: see claims.h. */
	s->labels |= m->labels | labels_of_grant(b, s, s->wish) | labels_of_uploads(b, s, m);
	if (request->sandbox) {
		request->sandbox->standing = standing_hold(s);
		child_narrow_ports(b, s, request->sandbox);
	}
	return admission_judge(b, s, obstacle) &&
	       child_is_within(b, s, request->sandbox, obstacle) &&
	       (!request->sandbox ||
		admission_judge_first_life(b, s, request->sandbox->life_ms, obstacle));
}

enum clearance request_clear(struct broker *b, const struct broker_msg *m, struct request *request,
			     struct refusal *obstacle)
{
	return request->sandbox ? CLEARED :
				  deeds_clear(b, m, request->standing, &request->leave, obstacle);
}

void request_done(struct broker *b, struct request *request)
{
	if (request->cargo)
		request->cargo->drop(b, request->cargo);
	sandbox_free(request->sandbox);
	wish_drop(&request->wish);
	buf_done(&request->leave.deed);
	post_release(b, &request->post);
	standing_withdraw(b, request->standing);
	standing_drop(&request->standing);
}
