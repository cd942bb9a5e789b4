#include "supervisor/broker/volumes.h"

#include "supervisor/broker/stored.h"

static const struct refusal unsupported = { REFUSED_NOT_SUPPORTED, "volumes are not supported" };

void volumes_ask(struct broker *b, const struct broker_msg *m)
{
	storage_refuse(b, m, NULL, &unsupported);
}

void volumes_claim(struct broker *b, const struct broker_msg *m, struct request *model)
{
	struct request *held = queue_hold(b, model);

	(void)m;
	if (held)
		queue_refuse(b, held, &unsupported);
}

struct sandbox *volumes_writer(const struct broker *b, const struct entry *volume)
{
	const struct list *tables[] = { &b->sandboxes, &b->starting, &b->paused };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		list_for_each(struct sandbox, s, tables[i])
			for (uint32_t bay = 0; bay < s->record.mounts.count; bay++)
				if (s->record.mounts.at[bay].mode == VOLUME_WRITABLE &&
				    strcmp(s->record.mounts.at[bay].id, volume->item.id) == 0)
					return s;
	return NULL;
}
