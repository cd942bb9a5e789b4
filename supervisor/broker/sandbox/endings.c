#include "supervisor/broker/sandbox/endings.h"

#include <stdio.h>

#include "supervisor/broker/tell.h"

/* Not its standing, which holds its secrets. */
static struct loss {
	char sandbox[SANDBOX_ID_SIZE];
	char tenant[TENANT_NAME_MAX + 1];
	char keys[KEY_DEPTH_MAX][KEY_ID_SIZE];
	char why[ERROR_SIZE];
} losses[LOSSES_KNOWN_MAX];
static size_t loss_count;

void endings_tell(struct broker *b, const struct standing *s, const char *why)
{
	static struct broker_msg m = { .type = BROKER_ENDED };

	memcpy(m.ended.sandbox, s->sandbox, sizeof(m.ended.sandbox));
	snprintf(m.ended.why, sizeof(m.ended.why), "%s", why);
	tell_gateways(b, &m);
}

void endings_remember(const struct standing *s, const char *why)
{
	struct loss *loss = &losses[loss_count++ % LOSSES_KNOWN_MAX];

	memcpy(loss->sandbox, s->sandbox, sizeof(loss->sandbox));
	memcpy(loss->tenant, s->maker.tenant, sizeof(loss->tenant));
	memcpy(loss->keys, s->keys, sizeof(loss->keys));
	snprintf(loss->why, sizeof(loss->why), "%s", why);
}

static bool is_seen(const struct loss *loss, const struct viewer *v)
{
	bool has_key = !v->key;

	for (size_t i = 0; !has_key && i < KEY_DEPTH_MAX; i++)
		has_key = strcmp(loss->keys[i], v->key) == 0;
	return has_key && !v->blind && !v->guest && strcmp(loss->tenant, v->tenant) == 0;
}

void endings_explain(const struct broker *b, const struct peer *peer, const char *sandbox,
		     struct refusal *obstacle)
{
	const struct viewer viewer = viewer_of(b, peer);

	for (size_t age = 1; age <= MIN(loss_count, LOSSES_KNOWN_MAX); age++) {
		const struct loss *loss = &losses[(loss_count - age) % LOSSES_KNOWN_MAX];

		if (strcmp(loss->sandbox, sandbox) == 0 && is_seen(loss, &viewer)) {
			refuse(obstacle, REFUSED_NO_SANDBOX,
			       "the sandbox %s was not found; it ended: %s", sandbox, loss->why);
			return;
		}
	}
}

void endings_done(void)
{
	loss_count = 0;
}
