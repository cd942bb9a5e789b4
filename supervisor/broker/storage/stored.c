#include "supervisor/broker/storage/stored.h"

#include <stdio.h>

#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/volumes.h"

struct operation storage_operation(const struct broker_msg *m, const struct entry *e)
{
	const struct storage_request *q = &m->storage;
	const char *name = e ? e->name : q->name;

	return (struct operation){ .kind = OPERATION_STORAGE,
				   .peer = &m->peer,
				   .storage = q,
				   .sandbox = q->sandbox[0] ? q->sandbox : NULL,
				   .item = e ? e->item.id : NULL,
				   .item_name = name[0] ? name : NULL,
				   .detail = q->detail[0] ? q->detail : NULL };
}

void storage_refuse(struct broker *b, const struct broker_msg *m, const struct entry *e,
		    const struct refusal *obstacle)
{
	struct operation op = storage_operation(m, e);

	op.obstacle = obstacle;
	op.ration = m->storage.caller == CALLER_HOLDER ? NULL : &b->strangers;
	permit(b, m->id, &op);
}

void stored_place(const struct entry *e, char place[TENANT_NAME_MAX + 1])
{
	snprintf(place, TENANT_NAME_MAX + 1, "%016llx%s", (unsigned long long)e->item.created_ms,
		 e->item.id);
}

struct stored stored_of(const struct broker *b, const struct entry *e)
{
	struct stored s = { .kind = e->item.kind,
			    .has_memory = e->item.has_memory,
			    .labels = e->labels,
			    .created_ms = e->item.created_ms,
			    .stored_bytes = e->item.stored_bytes,
			    .size_bytes = e->item.size_bytes,
			    .generation = e->item.generation };
	const struct sandbox *writer = s.kind == ITEM_VOLUME ? volumes_writer(b, e) : NULL;

	stored_place(e, s.place);
	memcpy(s.id, e->item.id, sizeof(s.id));
	memcpy(s.name, e->name, sizeof(s.name));
	memcpy(s.sandbox, writer ? writer->record.id : e->sandbox, sizeof(s.sandbox));
	memcpy(s.template, e->template, sizeof(s.template));
	memcpy(s.problem, e->item.problem, sizeof(s.problem));
	return s;
}

const struct broker_msg *stored_message(uint64_t id, const struct stored *stored)
{
	static struct broker_msg m = { .type = BROKER_STORED };
	static uint8_t room[2 * sizeof(*stored)];
	struct buf page = { room, 0, sizeof(room), room, sizeof(room) };

	if (stored)
		wire_encode(stored_fields, stored, &page);
	m.id = id;
	m.page.records = buf_span(&page);
	return &m;
}

void stored_tell(struct broker *b, uint64_t id, const struct entry *e, bool with_token)
{
	struct stored stored = stored_of(b, e);

	if (with_token)
		memcpy(stored.token, e->token, sizeof(stored.token));
	tell_gateway(b, stored_message(id, &stored), NULL);
}

static bool is_wanted(const struct entry *e, const struct broker_msg *m)
{
	const struct storage_request *q = &m->storage;
	char place[TENANT_NAME_MAX + 1];

	if (e->item.kind != q->kind || !entry_is_shown(e) ||
	    strcmp(e->item.tenant, m->peer.tenant) != 0 ||
	    (q->sandbox[0] && strcasecmp(e->sandbox, q->sandbox) != 0) ||
	    (q->name[0] && strcmp(e->name, q->name) != 0 && strcmp(e->item.id, q->name) != 0))
		return false;
	stored_place(e, place);
	return !q->after[0] || strcmp(place, q->after) < 0;
}

void stored_list(struct broker *b, const struct broker_msg *m)
{
	static struct broker_msg answer = { .type = BROKER_STORED };
	static uint8_t room[SANDBOX_PAGE_BYTES];
	struct buf page = { room, 0, sizeof(room), room, sizeof(room) };
	const struct operation op = storage_operation(m, NULL);
	const struct list *entries = &b->catalog.entries;
	uint32_t count = 0;

	if (!permit(b, m->id, &op))
		return;
	answer.page.more = false;
	for (const struct list *at = entries->prev; at != entries && !answer.page.more;
	     at = at->prev) {
		const struct entry *e = container_of(at, struct entry, node);

		if (!is_wanted(e, m) || !entry_is_seen_by(b, e, &m->peer))
			continue;

		struct stored stored = stored_of(b, e);

		answer.page.more = count++ == m->storage.limit ||
				   wire_encode(stored_fields, &stored, &page) < 0;
	}
	answer.id = m->id;
	answer.page.records = buf_span(&page);
	tell_gateway(b, &answer, NULL);
}
