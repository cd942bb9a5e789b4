#include "supervisor/broker/save/settle.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/msg/agent_msg.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/network/egress_ca.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/sandbox/find.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/sandbox/use.h"
#include "supervisor/broker/tell.h"

static int send_trust(const struct broker *b, const struct sandbox *s, struct error *err)
{
	cleanup_buf struct buf frame = BUF_INIT(AGENT_FRAME_MAX);
	cleanup_fds struct channel_fds stream = { .count = 0 };
	struct refusal obstacle;
	struct pki_pair ca;
	int r = egress_ca_load(b->secrets_dir, &ca, err);

	explicit_bzero(ca.key, sizeof(ca.key));
	if (r < 0)
		return r;
	if (!use_open_stream(s->door, s->record.id, &stream, &obstacle))
		return fail(err, -EIO, "%s", obstacle.message);
	r = agent_put(&frame, &(struct agent_msg){ AGENT_TRUST, .data = span_text(ca.cert) });
	r = r ?: tell_stream(stream.fd[0], buf_span(&frame));
	return r < 0 ? fail(err, r, "%s", strerror(-r)) : 0;
}

void settle_wake(const struct broker *b, struct sandbox *s)
{
	struct error err;

	/* If this fails its vmm has gone, and core's word of that is on its way. */
	channel_send(s->door, vmm_msg_fields, &(struct vmm_msg){ .type = VMM_WAKE }, NULL);
	if (s->foreign && send_trust(b, s, &err) < 0)
		log_line("give the sandbox %s this node's egress CA: %s", s->record.id, err.text);
	else
		s->foreign = false;
	s->asleep = false;
}

static void choose(struct broker *b, struct change *c);

static void removed(struct broker *b, struct change *c)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);

	c->step = choose;
	if (!s || !c->failed || change_outcome_is_unknown(c) || !catalog_get(b, s->save)) {
		choose(b, c);
	} else if (s->asleep) {
		life_drop(b, s);
		c->settled(b, c, find_sandbox(b, c->peer.tenant, c->sandbox));
	} else {
		log_line("remove an old save of the sandbox %s: %s", c->sandbox,
			 c->failure.message);
		if (pending_is_open(&c->asker))
			change_refuse(b, c, &c->failure);
		c->blocks = false;
		c->not_before_ms = monotonic_ms() + CHANGE_RETRY_MS;
		b->due_ms = MIN(b->due_ms, s->deadline_ms);
		change_due(b, c->not_before_ms);
	}
}

static void slot_wins(struct broker *b, struct change *c, struct sandbox *s)
{
	struct refusal unused;

	s->save[0] = '\0';
	if (c->lost[0]) {
		endings_remember(s->standing, c->lost);
		life_end_unasked(b, s, c->lost);
		c->settled(b, c, NULL);
		return;
	}
	if (s->asleep)
		settle_wake(b, s);
	/* Should this fail, a later broker only looks for the save again. */
	life_store(b, s, &unused);
	c->settled(b, c, s);
}

static void choose(struct broker *b, struct change *c)
{
	struct sandbox *s = sandboxes_find(&b->sandboxes, c->peer.tenant, c->sandbox);
	struct depot_msg m = { .type = DEPOT_REMOVE };

	if (!s) {
		c->settled(b, c, NULL);
		return;
	}
	if (!b->catalog.listed)
		return;

	const struct entry *e = find_paused(b, c->peer.tenant, c->sandbox) ?:
					find_unreadable(b, c->peer.tenant, c->sandbox);

	if (!e) {
		slot_wins(b, c, s);
	} else if (c->lost[0]) {
		life_drop(b, s);
		c->settled(b, c, e->paused);
	} else if (!s->asleep && !c->not_before_ms) {
		c->not_before_ms = monotonic_ms() + SETTLE_GRACE_MS;
		change_due(b, c->not_before_ms);
	} else if (monotonic_ms() < c->not_before_ms) {
		change_due(b, c->not_before_ms);
	} else if (sandbox_is_alive(s) && change_may_ask(b)) {
		memcpy(m.item.id, e->item.id, sizeof(m.item.id));
		memcpy(s->save, e->item.id, sizeof(s->save));
		change_ask(b, c, &m, NULL, removed);
	} else {
		change_due(b, monotonic_ms() + CHANGE_RETRY_MS);
	}
}

void settle(struct broker *b, struct change *c,
	    void (*settled)(struct broker *b, struct change *c, const struct sandbox *s))
{
	c->settled = settled;
	c->not_before_ms = 0;
	change_go(b, c, choose);
}

static void just_end(struct broker *b, struct change *c, const struct sandbox *s)
{
	(void)s;
	change_end(b, c);
}

void settle_adopted(struct broker *b, struct sandbox *s)
{
	struct refusal obstacle;
	struct change *c = change_new(b, sizeof(*c), s->record.tenant, NULL, choose, &obstacle);

	b->broken |= !c;
	if (!c)
		return;
	change_hold(c, s->record.id, true);
	c->settled = just_end;
}

void settle_listed(struct broker *b)
{
	list_for_each(struct sandbox, paused, &b->paused) {
		struct sandbox *s = sandboxes_find(&b->sandboxes, paused->record.tenant,
						   paused->record.id);

		if (!s || change_of(b, s->record.id))
			continue;
		memcpy(s->save, paused->entry->item.id, sizeof(s->save));
		settle_adopted(b, s);
	}
}

bool settle_takes_loss(struct broker *b, const struct sandbox *s, const char *why)
{
	struct change *c = s->save[0] ? change_of(b, s->record.id) : NULL;

	if (c)
		snprintf(c->lost, sizeof(c->lost), "%s", why[0] ? why : "its vmm ended");
	b->stirred |= c != NULL;
	return c;
}
