#include "supervisor/broker/volume/contents.h"

#include "supervisor/broker/access/pass.h"
#include "supervisor/broker/policy/admission.h"
#include "supervisor/broker/policy/fairness.h"
#include "supervisor/broker/sandbox/use.h"
#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/claims.h"
#include "supervisor/broker/volume/mount_rules.h"
#include "supervisor/broker/volume/tenures.h"
#include "supervisor/broker/volume/volumes.h"

const char *contents_template(const struct node_status *node)
{
	const struct template_status *best = NULL;

	for (const struct template_status *t = node->templates;
	     t < node->templates + node->template_count; t++)
		if (t->state == TEMPLATE_READY &&
		    (!best || t->memory_bytes < best->memory_bytes ||
		     (t->memory_bytes == best->memory_bytes && t->warm_target > best->warm_target)))
			best = t;
	return best ? best->name : "";
}

void contents_describe(const struct storage_request *storage, const struct volume_mount *volume,
		       struct operation *op)
{
	*op = (struct operation){ .kind = OPERATION_STORAGE,
				  .peer = op->peer,
				  .template = op->template,
				  .storage = storage,
				  .item = volume->id,
				  .item_name = volume->name,
				  .detail = storage->detail[0] ? storage->detail : NULL };
}

/* A helper's users each send its mounts, since any of them may be the first to reach its agent. */
static void lead_to(struct broker *b, struct request *held, const struct storage_request *storage,
		    const struct sandbox_record *record, int door, struct tenure *helper)
{
	static struct broker_msg m = { .type = BROKER_GRANT };
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct operation op = { .peer = &held->peer };
	struct refusal obstacle;

	contents_describe(storage, &held->mounts.at[0], &op);
	op.sandbox = record->id;
	if (!use_open_stream(door, record->id, &fds, &obstacle) ||
	    (helper && (fds.fd[fds.count++] = tenure_join(b, helper, &obstacle)) < 0))
		op.obstacle = &obstacle;
	if (op.obstacle && obstacle.reason == REFUSED_NO_SANDBOX)
		refuse(&obstacle, REFUSED_BUSY, "the volume's writer has just ended");
	if (permit(b, held->id, &op)) {
		m.id = held->id;
		m.grant.start = START_WARM;
		m.grant.bay = mounts_writable_bay(&record->mounts, held->mounts.at[0].id);
		memcpy(m.grant.sandbox, record->id, sizeof(m.grant.sandbox));
		memcpy(m.grant.template, record->template, sizeof(m.grant.template));
		m.mounts = helper ? record->mounts : (struct volume_mounts){ .count = 0 };
		tell_gateway(b, &m, &fds);
	}
	queue_forget(b, held);
}

bool contents_lead_to_writer(struct broker *b, struct request *held,
			     const struct storage_request *storage)
{
	const char *volume = held->mounts.at[0].id;
	struct tenure *t = storage->action == STORAGE_WRITE ? tenures_find(b, volume) : NULL;

	list_for_each(struct sandbox, s, &b->sandboxes) {
		if (mounts_writable_bay(&s->record.mounts, volume) < 0)
			continue;

		const struct change *c = change_of(b, s->record.id);

		/* One that is being paused would end with the stream still at its door. */
		if (c && c->blocks)
			return false;
		lead_to(b, held, storage, &s->record, s->door, NULL);
		return true;
	}
	if (!t || t->kind != TENURE_HELPER || !tenure_has_room(t))
		return false;
	lead_to(b, held, storage, &t->record, t->door, t);
	return true;
}

/* A name can be guessed, so one who has proved nothing must know the id to learn anything. */
static const struct entry *find(struct broker *b, const struct broker_msg *m,
				struct refusal *obstacle)
{
	const struct storage_request *q = &m->storage;
	const struct entry *e = catalog_find(b, m->peer.tenant, ITEM_VOLUME, q->name);

	if (e && (q->caller == CALLER_HOLDER || strcmp(e->item.id, q->name) == 0))
		return e;
	refuse(obstacle, REFUSED_NO_VOLUME, "the volume %s was not found", q->name);
	return NULL;
}

static bool shows_enough(const struct storage_request *q, const struct entry *e,
			 struct refusal *obstacle)
{
	if (!q->token[0])
		return q->caller == CALLER_HOLDER ||
		       refuse(obstacle, REFUSED_BAD_TOKEN, "this request needs the volume's token");
	return same_secret(q->token, e->token) ||
	       refuse(obstacle, REFUSED_BAD_TOKEN, "the token is not this volume's");
}

static bool push_fits(struct broker *b, const struct broker_msg *m, const struct entry *e,
		      struct refusal *obstacle)
{
	uint64_t bytes = MAX(m->storage.size_bytes, e->item.size_bytes);

	return volume_size_is_sound(&bytes, obstacle) &&
	       (bytes == e->item.size_bytes ||
		bytes <= quota_room_bytes(b, m->peer.tenant, e->item.id) ||
		quota_refuse(b, m->peer.tenant, obstacle));
}

/* On a full disk a volume can still be read, to be kept elsewhere and deleted. */
void contents_ask(struct broker *b, const struct broker_msg *m)
{
	const struct storage_request *q = &m->storage;
	struct refusal obstacle;
	const struct entry *e = find(b, m, &obstacle);
	bool is_proven = e && shows_enough(q, e, &obstacle);

	if (is_proven && q->caller != CALLER_HOLDER && !fairness_takes_request(b, m, NULL))
		return;
	if (is_proven &&
	    admission_judge_volume(b, &m->peer, e->name, q->action != STORAGE_READ, &obstacle) &&
	    entry_is_whole(e, &obstacle) &&
	    (q->action == STORAGE_READ || disk_has_room(b, &obstacle)) &&
	    (q->action != STORAGE_PUSH || push_fits(b, m, e, &obstacle)))
		claims_add_helper(b, m, e);
	else
		storage_refuse(b, m, e, &obstacle);
}
