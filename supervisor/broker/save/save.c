#include "supervisor/broker/save/save.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/msg/vmm_msg.h"

uint64_t save_bound_bytes(const struct sandbox *s)
{
	if (s->entry)
		return s->entry->item.stored_bytes + 1;
	return s->record.memory_bytes + s->record.disk_bytes;
}

/* c->failure says why. */
static void skip_to(struct broker *b, struct change *c, step_fn *next)
{
	c->failed = true;
	c->ask.cause = DEPOT_BROKEN;
	c->storing_bytes = 0;
	c->step = next;
	b->stirred = true;
}

static bool connect_both(struct channel_fds *vmm, struct channel_fds *depot,
			 struct refusal *obstacle)
{
	static const int types[] = { SOCK_SEQPACKET, SOCK_STREAM };
	int ends[2];

	for (size_t i = 0; i < ARRAY_LEN(types); i++) {
		if (socketpair(AF_UNIX, types[i] | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
			return refuse(obstacle, REFUSED_BUSY,
				      "connect the sandbox to the depot: %m");
		vmm->fd[vmm->count++] = ends[0];
		depot->fd[depot->count++] = ends[1];
	}
	return true;
}

/* If the door takes nothing, the depot sees its channel close and fails. */
void save_running(struct broker *b, struct change *c, const struct sandbox *s, struct depot_msg *m,
		  const struct record *record, step_fn *next)
{
	cleanup_fds struct channel_fds vmm = { .count = 0 };
	cleanup_fds struct channel_fds depot = { .count = 0 };
	const struct vmm_msg order = { .type = VMM_SAVE, .with_memory = m->item.has_memory };

	m->type = DEPOT_SAVE;
	if (!record_encode(record, &m->item.record, &c->failure) ||
	    !connect_both(&vmm, &depot, &c->failure))
		skip_to(b, c, next);
	else if (change_ask(b, c, m, &depot, next))
		channel_send(s->door, vmm_msg_fields, &order, &vmm);
}

static void ask_with(struct broker *b, struct change *c, struct depot_msg *m,
		     const struct record *record, step_fn *next)
{
	if (record_encode(record, &m->item.record, &c->failure))
		change_ask(b, c, m, NULL, next);
	else
		skip_to(b, c, next);
}

void save_copy(struct broker *b, struct change *c, const char *source, struct depot_msg *m,
	       const struct record *record, step_fn *next)
{
	m->type = DEPOT_COPY;
	snprintf(m->source, sizeof(m->source), "%s", source);
	ask_with(b, c, m, record, next);
}

void save_amend(struct broker *b, struct change *c, const struct entry *e,
		const struct record *record, step_fn *next)
{
	ask_with(b, c, &(struct depot_msg){ .type = DEPOT_AMEND, .item = e->item }, record, next);
}
