#include "supervisor/broker/figures.h"

#include <stdio.h>

#include "lib/linux/sealed.h"
#include "supervisor/broker/meters.h"
#include "supervisor/broker/sandbox/queue.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"

static struct figures_answer unwell(enum health health, const char *why)
{
	struct figures_answer answer = { .health = health };

	snprintf(answer.why, sizeof(answer.why), "%s", why);
	return answer;
}

static const struct template_status *default_template(const struct node_status *node)
{
	for (uint32_t i = 0; i < node->template_count; i++)
		if (node->templates[i].state == TEMPLATE_READY &&
		    strcmp(node->templates[i].name, node->default_template) == 0)
			return &node->templates[i];
	return NULL;
}

static struct figures_answer health_of(const struct broker *b)
{
	const struct node_status *node = &b->node;
	const struct template_status *t = default_template(node);
	struct refusal disk;

	if (node->state.locked)
		return unwell(HEALTH_LOCKED,
			      "the state is encrypted, and `kiln node unlock` opens it");
	if (node->problem[0])
		return unwell(HEALTH_FAILING, node->problem);
	if (!node->ready)
		return unwell(HEALTH_STARTING, "the node is still starting");
	if (node->draining)
		return unwell(HEALTH_DRAINING, "the node is being drained");
	if (b->audit->trouble.text[0])
		return unwell(HEALTH_FAILING, b->audit->trouble.text);
	if (!t)
		return unwell(HEALTH_FAILING, "the default template is not ready");
	if (!disk_has_room(b, &disk))
		return unwell(HEALTH_FULL, disk.message);
	if (!queue_has_room_for(b, t))
		return unwell(HEALTH_FULL, "the pool has no room for the default template");
	return (struct figures_answer){ .health = HEALTH_OK };
}

/* Returns a sealed file, or a negative errno. */
static int seal_figures(struct broker *b)
{
	cleanup_buf struct buf rows = BUF_INIT(FIGURES_BYTES_MAX);
	cleanup_buf struct buf bytes = BUF_INIT(FIGURES_BYTES_MAX);
	const struct meters *m = b->meters;
	static struct figures f;
	int r = 0;

	if (!m)
		return -ENOMEM;
	meters_survey(b);
	for (size_t i = 0; i < m->tenant_count; i++)
		r = r ?: wire_encode(tenant_figures_fields, &m->tenants[i], &rows);
	if (m->tenant_count == FIGURES_TENANTS_MAX)
		r = r ?: wire_encode(tenant_figures_fields, &m->others, &rows);
	f.node = b->node;
	f.counts = m->counts;
	f.started_ms = m->started_ms;
	f.audit_fails = b->audit->trouble.text[0];
	f.knows_storage = b->catalog.listed;
	f.tenants = buf_span(&rows);
	return r ?: wire_encode(figures_fields, &f, &bytes) ?: sealed_new(buf_span(&bytes));
}

static bool may_ask(struct broker *b, uint64_t id, const struct peer *peer)
{
	static const struct operation_traits reading = { "monitor", ROLE_MONITOR, .plain = true };

	return permit(b, id,
		      &(struct operation){
			      .kind = OPERATION_NAMED, .peer = peer, .traits = &reading });
}

void figures_answer(struct broker *b, uint64_t id, const struct peer *peer, bool all)
{
	const struct figures_answer answer = health_of(b);
	struct refusal refusal;

	if (!may_ask(b, id, peer))
		return;

	int sealed = all ? seal_figures(b) : 0;
	cleanup_fds struct channel_fds fds = { { sealed }, all && sealed >= 0 };

	if (sealed < 0) {
		refuse(&refusal, REFUSED_BUSY, "gather the node's figures: %s", strerror(-sealed));
		tell_refusal(b, id, &refusal);
		return;
	}
	tell_encoded(b, id, figures_answer_fields, &answer, &fds);
}
