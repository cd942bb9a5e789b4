#include "supervisor/broker/volume/claims.h"

#include "lib/clock.h"
#include "supervisor/broker/later.h"
#include "supervisor/broker/policy/brands.h"
#include "supervisor/broker/policy/labels.h"
#include "supervisor/broker/storage/stored.h"
#include "supervisor/broker/volume/contents.h"
#include "supervisor/broker/volume/mount_rules.h"
#include "supervisor/broker/volume/tenures.h"
#include "supervisor/broker/volume/volumes.h"

#define LOOK_AGAIN_MS 100

static bool is_push(const struct claim *c)
{
	return c->is_helper && c->storage.action == STORAGE_PUSH;
}

static void drop(struct broker *b, struct cargo *cargo)
{
	struct claim *c = container_of(cargo, struct claim, cargo);

	while (c->opened > 0)
		close_fd(&c->images[--c->opened]);
	list_remove(&c->node);
	b->stirred = b->volumes.stirred = true;
	if (c->phase == CLAIM_OPENING)
		c->phase = CLAIM_DROPPED;
	else
		free(c);
}

static bool begin_tenure(struct broker *b, struct claim *c, const struct request *request,
			 struct warm_slot *slot, struct refusal *obstacle)
{
	enum tenure_kind kind = is_push(c)   ? TENURE_PUSH :
				c->is_helper ? TENURE_HELPER :
					       TENURE_RUN;
	struct sandbox_record record = { .mounts = c->mounts };

	memcpy(record.id, slot->sandbox, sizeof(record.id));
	memcpy(record.template, request->template_name, sizeof(record.template));
	memcpy(record.tenant, request->peer.tenant, TENANT_NAME_MAX);

	struct tenure *t = tenure_begin(b, kind, slot, &record, obstacle);

	if (t && kind == TENURE_PUSH) {
		t->ask_id = request->id;
		t->draft = take_fd(&c->images[0]);
		t->draft_bytes = c->storage.size_bytes;
	}
	return t;
}

static bool load(struct broker *b, struct request *request, struct warm_slot *slot,
		 struct refusal *obstacle)
{
	struct claim *c = container_of(request->cargo, struct claim, cargo);
	static struct vmm_msg m = { .type = VMM_ATTACH };

	for (uint32_t bay = 0; bay < c->mounts.count; bay++) {
		m.attach.bay = bay;
		m.attach.writable = c->mounts.at[bay].mode == VOLUME_WRITABLE;

		int r = channel_send(slot->fds.fd[OFFER_FD_DOOR], vmm_msg_fields, &m,
				     &(struct channel_fds){ { c->images[bay] }, 1 });

		if (r < 0)
			return refuse(obstacle, REFUSED_BUSY, "attach the volume %s: %s",
				      c->mounts.at[bay].name, strerror(-r));
	}
	return request->sandbox || mounts_writable_bay(&c->mounts, NULL) < 0 ||
	       begin_tenure(b, c, request, slot, obstacle);
}

static void describe(const struct cargo *cargo, struct operation *op)
{
	const struct claim *c = container_of(cargo, struct claim, cargo);

	if (c->is_helper)
		contents_describe(&c->storage, &c->mounts.at[0], op);
}

/* If not, it has been refused, or will be looked at again. */
static bool has_labels(struct broker *b, struct claim *c, enum intake intake,
		       const struct refusal *obstacle)
{
	if (intake == INTAKE_AWAITED && monotonic_ms() - c->request->arrived_ms < LATER_MAX_MS)
		b->volumes.due_ms = MIN(b->volumes.due_ms, monotonic_ms() + LOOK_AGAIN_MS);
	else if (intake != INTAKE_DONE)
		queue_refuse(b, c->request, obstacle);
	return intake == INTAKE_DONE;
}

static void label_and_release(struct broker *b, struct claim *c)
{
	struct standing *s = c->request->standing;
	uint32_t labels = c->is_helper ? 0 : s->labels | c->labels;
	struct refusal obstacle;

	c->phase = CLAIM_LABELLING;
	if (!has_labels(b, c, labels_bring(b, s, labels, "a child", &obstacle), &obstacle))
		return;
	c->phase = CLAIM_OPEN;
	c->request->mounts = c->mounts;
	queue_release(b, c->request);
}

static void open_next(struct broker *b, struct claim *c)
{
	static struct depot_msg m;
	struct refusal obstacle;

	c->phase = CLAIM_OPEN;
	if (c->opened == c->mounts.count) {
		label_and_release(b, c);
		return;
	}

	const struct volume_mount *mount = &c->mounts.at[c->opened];

	m = (struct depot_msg){ .type = DEPOT_OPEN, .wait_ms = LOCK_WAIT_MS };
	m.access = mount->mode == VOLUME_WRITABLE ? ACCESS_WRITE : ACCESS_READ;
	memcpy(m.item.id, mount->id, sizeof(m.item.id));
	if (is_push(c)) {
		m.access = ACCESS_DRAFT;
		m.item.size_bytes = c->storage.size_bytes;
	}
	if (depot_ask(b, &c->ask, &m, NULL, &obstacle))
		c->phase = CLAIM_OPENING;
	else
		queue_refuse(b, c->request, &obstacle);
}

static bool is_as_expected(const struct claim *c, const struct item *item,
			   const struct channel_fds *fds, struct refusal *obstacle)
{
	uint64_t expected = is_push(c) ? c->storage.generation : 0;

	if (fds->count != 1)
		return refuse(obstacle, REFUSED_FAILED, "the node's depot gave no image");
	return !expected || expected == item->generation ||
	       refuse(obstacle, REFUSED_CONFLICT, "the volume %s is at generation %llu, not %llu",
		      c->mounts.at[0].name, (unsigned long long)item->generation,
		      (unsigned long long)expected);
}

static void on_opened(struct broker *b, struct depot_ask *ask, const struct item *item,
		      struct channel_fds *fds, const struct refusal *obstacle)
{
	struct claim *c = container_of(ask, struct claim, ask);
	struct refusal unexpected;

	if (c->phase == CLAIM_DROPPED) {
		free(c);
		return;
	}
	c->phase = CLAIM_OPEN;
	if (!item || !is_as_expected(c, item, fds, &unexpected)) {
		queue_refuse(b, c->request, item ? &unexpected : obstacle);
		return;
	}

	/* A writer's labels are stored before it has the data, so all that the image may hold are here. */
	const struct entry *e = catalog_get(b, c->mounts.at[c->opened].id);

	c->labels |= e ? e->labels : 0;
	c->mounts.at[c->opened].generation = item->generation;
	c->images[c->opened++] = take_fd(&fds->fd[0]);
	open_next(b, c);
}

/* A reader waits only for writes that are on their way to the disk. */
static enum hold hold_on(struct broker *b, const struct claim *c, const struct volume_mount *mount,
			 struct refusal *obstacle)
{
	struct tenure *t = tenures_find(b, mount->id);

	if (mount->mode != VOLUME_WRITABLE && !(t && t->finishing && t->kind != TENURE_HELPER))
		return HOLD_NONE;
	/* A write is waiting for a place in the helper, and anything else for its end. */
	if (t && (!c->is_helper || is_push(c)))
		t->wanted = true;
	return volumes_hold(b, mount->id, mount->name, obstacle);
}

/* For a write or a push. A write may be led through the sandbox that has the volume. */
static enum intake label_contents(struct broker *b, const struct claim *c, struct refusal *obstacle)
{
	const char *volume = c->mounts.at[0].id;
	const struct entry *e = catalog_get(b, volume);
	const struct sandbox *writer = e && !is_push(c) ? volumes_writer(b, e) : NULL;

	if (writer && writer->serial)
		return labels_bring(b, writer->standing, c->labels, "a write to its volume",
				    obstacle);
	return brands_put(b, c->request->peer.tenant, volume, c->labels, obstacle);
}

static void advance(struct broker *b, struct claim *c)
{
	static const uint64_t patience_ms[] = {
		[HOLD_PASSING] = LATER_MAX_MS, [HOLD_RUN] = RUN_GRACE_MS, [HOLD_FIRM] = 0
	};
	struct refusal obstacle;
	bool held = false;

	if (c->labels && !has_labels(b, c, label_contents(b, c, &obstacle), &obstacle))
		return;
	if (c->is_helper && !is_push(c) && contents_lead_to_writer(b, c->request, &c->storage))
		return;
	for (uint32_t bay = 0; bay < c->mounts.count; bay++) {
		enum hold hold = hold_on(b, c, &c->mounts.at[bay], &obstacle);

		if (hold != HOLD_NONE &&
		    monotonic_ms() - c->request->arrived_ms >= patience_ms[hold]) {
			queue_refuse(b, c->request, &obstacle);
			return;
		}
		held |= hold != HOLD_NONE;
	}
	if (held)
		b->volumes.due_ms = MIN(b->volumes.due_ms, monotonic_ms() + LOOK_AGAIN_MS);
	else
		open_next(b, c);
}

/* A helper's has its storage request. Returns NULL if the request was refused. */
static struct claim *hold(struct broker *b, struct request *model,
			  const struct storage_request *storage)
{
	struct claim *c = malloc(sizeof(*c));

	if (c) {
		*c = (struct claim){ .cargo = { load, describe, drop },
				     .mounts = model->mounts,
				     .ask.done = on_opened,
				     .is_helper = storage };
		if (storage)
			c->storage = *storage;
		list_append(&b->volumes.claims, &c->node);
		model->cargo = &c->cargo;
	}

	struct request *held = queue_hold(b, model);

	if (held && !c)
		queue_refuse(b, held, &no_memory);
	if (!held || !c)
		return NULL;
	c->request = held;
	tenures_hear(b);
	return c;
}

static void name_volume(struct volume_mount *mount, const struct entry *volume)
{
	memcpy(mount->name, volume->name, sizeof(mount->name));
	memcpy(mount->id, volume->item.id, sizeof(mount->id));
}

static bool resolve(struct broker *b, const char *tenant, struct volume_mounts *mounts,
		    struct refusal *obstacle)
{
	for (struct volume_mount *mount = mounts->at; mount < mounts->at + mounts->count; mount++) {
		const struct entry *e = catalog_need(b, tenant, ITEM_VOLUME, mount->name, obstacle);

		if (!e || !entry_is_whole(e, obstacle))
			return false;
		name_volume(mount, e);
	}
	return mounts_are_sound(mounts, obstacle);
}

void claims_add(struct broker *b, const struct broker_msg *m, struct request *model)
{
	struct claim *c = hold(b, model, NULL);
	struct refusal obstacle;

	if (c && resolve(b, m->peer.tenant, &c->mounts, &obstacle))
		advance(b, c);
	else if (c)
		queue_refuse(b, c->request, &obstacle);
}

void claims_add_helper(struct broker *b, const struct broker_msg *m, const struct entry *volume)
{
	struct request model = request_of(b, m, contents_template(&b->node));
	struct volume_mount *mount = &model.mounts.at[model.mounts.count++];
	struct storage_request storage = m->storage;
	struct refusal obstacle;

	name_volume(mount, volume);
	mount->mode = storage.action == STORAGE_READ ? VOLUME_READ_ONLY : VOLUME_WRITABLE;
	storage.size_bytes = MAX(ALIGN_UP(storage.size_bytes, VOLUME_BYTES_UNIT),
				 volume->item.size_bytes);
	model.standing = standing_new(b, &m->peer, STANDING_HELPER, &obstacle);
	if (!model.standing) {
		storage_refuse(b, m, volume, &obstacle);
		return;
	}
	standing_expect(b, model.standing);

	struct claim *c = hold(b, &model, &storage);

	if (!c)
		return;
	c->labels = storage.action == STORAGE_READ ? 0 : m->labels;
	advance(b, c);
}

bool claims_hold(const struct broker *b, const char *volume)
{
	list_for_each(struct claim, c, &b->volumes.claims)
		if (c->phase != CLAIM_WAITING && mounts_writable_bay(&c->mounts, volume) >= 0)
			return true;
	return false;
}

uint64_t claims_tend(struct broker *b)
{
	if (b->volumes.stirred ||
	    (b->volumes.due_ms != NEVER && monotonic_ms() >= b->volumes.due_ms)) {
		b->volumes.stirred = false;
		b->volumes.due_ms = NEVER;
		list_for_each(struct claim, c, &b->volumes.claims) {
			if (c->phase == CLAIM_WAITING)
				advance(b, c);
			else if (c->phase == CLAIM_LABELLING)
				label_and_release(b, c);
		}
	}
	return b->volumes.stirred ? 0 : b->volumes.due_ms;
}
