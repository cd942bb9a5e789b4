#include "init/settings/guest_trust.h"

#include "lib/msg/agent_msg.h"

static int add(struct template_plan *t, const struct agent_msg *trust, struct buf *scripts)
{
	size_t start = scripts->len;

	if (t->problem[0])
		return 0;

	int r = agent_put(scripts, trust) ?:
					    buf_put(scripts, t->spec.setup.data, t->spec.setup.len);

	if (r == 0)
		t->spec.setup = span_of(scripts->data + start, scripts->len - start);
	return r;
}

int plan_add_trust(struct plan *plan, struct span certificate, struct buf *scripts,
		   struct error *err)
{
	const struct agent_msg trust = { .type = AGENT_TRUST, .data = certificate };
	/* All at once, so that the earlier ones do not move. */
	int r = buf_reserve(scripts, (plan->template_count + 1) * SETUP_MAX);

	r = r ?: add(&plan->selftest, &trust, scripts);
	for (uint32_t i = 0; r == 0 && i < plan->template_count; i++)
		r = add(&plan->templates[i], &trust, scripts);
	return r < 0 ? fail(err, r, "give the templates the egress CA: %s", strerror(-r)) : 0;
}
