#include "supervisor/broker/save/clone.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/save/revival.h"
#include "supervisor/broker/save/settle.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"

struct clone {
	struct revival_change revival;
	char source[SANDBOX_ID_SIZE];
	/* Unless it is a fork. */
	struct cargo cargo;
	struct request *request; /* NULL once that is freed */
};

static void fork_arrived(struct broker *b, struct change *c)
{
	struct clone *k = (struct clone *)c;
	struct sandbox *s = k->revival.record.sandbox;
	const struct sandbox *source = find_sandbox(b, c->peer.tenant, k->source);

	/* Its network or its policy may have been narrowed since. */
	if (source) {
		wish_drop(&s->wish);
		s->wish = wish_hold(source->wish);
		standing_set_wish(s->standing, s->wish);
	}
	s->life_ms = c->storage.life_ms;
	s->record.started_ms = realtime_ms();
	if ((source && !standing_inherit(s->standing, source->standing, &c->failure)) ||
	    !sandbox_make_tokens(&s->record, &c->failure)) {
		change_fail(b, c, &c->failure);
		return;
	}
	c->op.sandbox = k->revival.sandbox;
	c->op.wish = s->wish;
	if (!change_permit(b, c))
		return;
	c->op.wish = NULL;
	k->revival.record.sandbox = NULL;
	if (!revival_keep(b, &k->revival, s, s->life_ms, &c->failure)) {
		change_fail(b, c, &c->failure);
		return;
	}
	settle_wake(b, s);
	s->ask_id = c->asker.id;
	life_tell(b, c->asker.id, s);
	change_end(b, c);
}

static bool fork_is_wanted(const struct broker *b, const struct revival_change *r)
{
	(void)b;
	return pending_is_open(&r->change.asker);
}

/* It stays under its source's keys and policies, whoever forks it. */
static bool admit_fork(struct broker *b, const struct broker_msg *m, struct revival_change *r,
		       struct refusal *obstacle)
{
	struct standing *s = r->record.sandbox->standing;

	s->sandbox[0] = '\0';
	if (m->peer.task[0])
		memcpy(s->task, m->peer.task, sizeof(s->task));
	if (s->key_count == 0)
		memcpy(s->maker.name, m->peer.name, sizeof(s->maker.name));
	return admission_judge_first_life(b, s, m->storage.life_ms, obstacle) &&
	       revival_admit(b, r, s, obstacle);
}

void clone_fork(struct broker *b, const struct broker_msg *m)
{
	const struct entry *e = catalog_get(b, m->storage.name);
	struct revival_change *r = NULL;
	struct refusal obstacle;

	if (e && e->for_forks && !e->doomed && entry_is_seen_by(b, e, &m->peer))
		r = revival_new(b, sizeof(struct clone), e, false, m, &obstacle);
	else
		refuse(&obstacle, REFUSED_FAILED,
		       "the copy of the sandbox that this fork was to start from has gone");
	if (!r) {
		storage_refuse(b, m, NULL, &obstacle);
		return;
	}
	r->arrived = fork_arrived;
	r->is_wanted = fork_is_wanted;
	r->change.op.source = memcpy(((struct clone *)r)->source, e->sandbox, sizeof(e->sandbox));
	r->change.op.item = r->change.item;
	r->change.op.item_name = NULL;
	if (!admit_fork(b, m, r, &obstacle))
		change_fail(b, &r->change, &obstacle);
}

/* The guest wakes at its first stream, so that goes through the door after core has the wish. */
static void request_arrived(struct broker *b, struct change *c)
{
	struct clone *k = (struct clone *)c;
	struct revival_change *r = &k->revival;
	struct sandbox guest = *r->record.sandbox;
	struct core_msg offer = { .slot = { .serial = r->serial, .booted = r->from_disk } };
	cleanup_fds struct channel_fds lent = { .count = 0 };
	cleanup_fds struct channel_fds far = { .count = 0 };
	struct list shelf;
	int ends[2];

	list_init(&shelf);
	memcpy(offer.slot.sandbox, r->sandbox, sizeof(offer.slot.sandbox));
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
		far = (struct channel_fds){ { ends[1] }, 1 };
		lent = (struct channel_fds){ { ends[0], take_fd(&r->lease),
					       fcntl(r->door, F_DUPFD_CLOEXEC, 0) },
					     OFFER_FDS };
		if (lent.fd[OFFER_FD_DOOR] >= 0)
			shelf_add(&shelf, &offer, &lent);
	}
	if (list_empty(&shelf)) {
		refuse(&c->failure, REFUSED_BUSY, "make a stream for the request: %m");
		change_fail(b, c, &c->failure);
		return;
	}
	guest.door = r->door;
	if (queue_grant_revived(b, k->request, container_of(shelf.next, struct warm_slot, node))) {
		settle_wake(b, &guest);
		channel_send(r->door, vmm_msg_fields, &(struct vmm_msg){ .type = VMM_OPEN }, &far);
	}
	change_end(b, c);
}

static bool request_is_wanted(const struct broker *b, const struct revival_change *r)
{
	(void)b;
	return ((const struct clone *)r)->request;
}

static void request_refused(struct broker *b, struct change *c, const struct refusal *why)
{
	if (((struct clone *)c)->request)
		queue_refuse(b, ((struct clone *)c)->request, why);
}

static void describe(const struct cargo *cargo, struct operation *op)
{
	op->item = container_of(cargo, struct clone, cargo)->revival.change.item;
}

static void drop(struct broker *b, struct cargo *cargo)
{
	container_of(cargo, struct clone, cargo)->request = NULL;
	b->stirred = true;
}

static bool prepare(struct broker *b, const struct broker_msg *m, struct request *request,
		    struct revival_change *r, struct refusal *obstacle)
{
	const struct sandbox_record *saved = &r->record.sandbox->record;
	struct template_status size = { .cpus = saved->cpus,
					.memory_bytes = saved->memory_bytes,
					.disk_bytes = saved->disk_bytes };

	if (m->mounts.count > 0)
		return refuse(obstacle, REFUSED_NOT_SUPPORTED,
			      "volumes are not supported with a checkpoint as the template: the "
			      "sandbox has those that the checkpoint was taken with");
	memcpy(size.name, request->template_name, sizeof(size.name));
	request->mounts = saved->mounts;
	return (m->type == BROKER_ASK_RUN ||
		(request->sandbox = sandbox_new(m, &size, obstacle))) &&
	       request_admit(b, m, request, &size, r->record.sandbox->standing, obstacle);
}

bool clone_request(struct broker *b, const struct broker_msg *m, struct request *request)
{
	enum clearance clearance = CLEARANCE_REFUSED;
	struct revival_change *r = NULL;
	struct refusal obstacle;

	if (catalog_defers(b, m))
		return true;

	const struct entry *e = catalog_find(b, m->peer.tenant, ITEM_CHECKPOINT,
					     request->reference);

	if (e && !entry_is_seen_by(b, e, &m->peer))
		e = NULL;
	if (!e && catalog_is_ready(b, &obstacle))
		return false;
	if (e && change_defers_for(b, m, e, &obstacle))
		return true;
	if (e && !change_replaces(b, e->item.id))
		r = revival_new(b, sizeof(struct clone), e, false, NULL, &obstacle);
	if (r && prepare(b, m, request, r, &obstacle))
		clearance = request_clear(b, m, request, &obstacle);
	if (clearance != CLEARED || !revival_admit(b, r, request->standing, &obstacle)) {
		struct operation op = request_operation(request);

		op.kind = m->type == BROKER_ASK_RUN ? OPERATION_RUN : OPERATION_CREATE;
		op.obstacle = &obstacle;
		if (clearance != CLEARANCE_AWAITED)
			permit(b, m->id, &op);
		request_done(b, request);
		if (r)
			change_end(b, &r->change);
		return true;
	}

	struct clone *k = (struct clone *)r;

	k->cargo = (struct cargo){ .describe = describe, .drop = drop };
	r->arrived = request_arrived;
	r->is_wanted = request_is_wanted;
	r->change.refused = request_refused;
	request->cargo = &k->cargo;
	k->request = queue_hold(b, request);
	return true;
}
