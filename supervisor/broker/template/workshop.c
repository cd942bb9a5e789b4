#include "supervisor/broker/template/workshop.h"

#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/template/isolation.h"
#include "supervisor/broker/sandbox/errand.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"

int workshop_start(struct broker *b, int recipe, int log, struct refusal *obstacle)
{
	static const struct core_msg m = { .type = CORE_BUILD };
	int ends[2];
	int r = channel_pair(ends);

	if (r < 0) {
		refuse(obstacle, REFUSED_BUSY, "make a channel for the build: %s", strerror(-r));
		return -1;
	}
	tell_core(b, &m, &(struct channel_fds){ { ends[1], recipe, log }, 3 });
	close_fd(&ends[1]);
	return ends[0];
}

/* What a builder runs has little in common with the template's own rehearsal. */
static int put_rehearsal(struct buf *script)
{
	const struct agent_msg exec = { AGENT_EXEC, .exec.argv = span_of("true", sizeof("true")) };

	return agent_put(script, &exec) ?: agent_put_mark(script, AGENT_END);
}

static struct post *hold_builder(struct broker *b, const char *tenant,
				 const struct template_size *size, struct refusal *obstacle)
{
	const struct template_plan *base = enlist_configured(b, BUILDER_TEMPLATE);
	cleanup_buf struct buf rehearsal = BUF_INIT(SCRIPT_MAX);

	if (!base || base->problem[0]) {
		refuse(obstacle, REFUSED_NOT_READY,
		       "builds need the template " BUILDER_TEMPLATE ": %s",
		       base ? base->problem : "this node has none");
		return NULL;
	}
	if (put_rehearsal(&rehearsal) < 0) {
		refuse_no_memory(obstacle);
		return NULL;
	}

	struct enlistment order = { .spec = {
					    .cpus = MAX(size->cpus, 1),
					    .memory_bytes = MAX(size->memory_bytes,
								BUILDER_MEMORY_MIN),
					    .disk_bytes = MAX(size->disk_bytes, BUILDER_DISK_MIN),
					    .setup = base->spec.setup,
					    .rehearse = buf_span(&rehearsal),
				    } };

	memcpy(order.source, base->source, sizeof(order.source));
	memcpy(order.root_id, base->root_id, sizeof(order.root_id));
	isolation_apply(b, tenant, &order);
	if (enlist_size_fits(b, &order.spec, obstacle))
		return posts_hold(b, &order, obstacle);

	const struct refusal why = *obstacle;

	refuse(obstacle, why.reason, "no builder can run: %s", why.message);
	return NULL;
}

struct errand *workshop_sandbox(struct broker *b, const struct peer *peer,
				const struct template_size *size, workshop_fn *done, void *owner,
				struct refusal *obstacle)
{
	const struct errand model = { .owner = owner, .granted = done };
	struct post *post = disk_has_room(b, obstacle) ?
				    hold_builder(b, peer->tenant, size, obstacle) :
				    NULL;
	struct errand *e = post ? errand_new(b, &model, peer, BUILDER_TEMPLATE, post, NULL) : NULL;

	if (post && !e)
		refuse_no_memory(obstacle);
	return e;
}

void workshop_cancel(struct broker *b, struct errand *errand)
{
	errand_cancel(b, errand);
}

bool workshop_attach(int door, uint32_t bay, int image, struct refusal *obstacle)
{
	const struct vmm_msg m = { VMM_ATTACH, .attach.bay = bay };

	if (bay >= BAYS)
		return refuse(obstacle, REFUSED_INVALID, "a sandbox has only %d bays", BAYS);

	int r = channel_send(door, vmm_msg_fields, &m, &(struct channel_fds){ { image }, 1 });

	return r == 0 ||
	       refuse(obstacle, REFUSED_BUSY, "attach a layer to the builder: %s", strerror(-r));
}
