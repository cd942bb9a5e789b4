#include "supervisor/broker/template/templates.h"

#include "lib/clock.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/template/builds.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/edit.h"
#include "supervisor/broker/template/uploads.h"
#include "supervisor/broker/template/versions.h"
#include "supervisor/broker/template/warmth.h"

struct operation template_operation(const struct peer *peer, const struct template_request *q)
{
	return (struct operation){ .kind = OPERATION_TEMPLATE,
				   .peer = peer,
				   .library = q,
				   .template = q->name[0] ? q->name : NULL,
				   .build = q->build[0] ? q->build : NULL };
}

void template_refuse(struct broker *b, const struct broker_msg *m, const struct refusal *obstacle)
{
	struct operation op = template_operation(&m->peer, &m->library);

	op.obstacle = obstacle;
	op.ration = m->library.caller == CALLER_HOLDER ? NULL : &b->strangers;
	permit(b, m->id, &op);
}

static void lacks_recipe(struct broker *b, const struct broker_msg *m)
{
	template_refuse(b, m, &(struct refusal){ REFUSED_INVALID, "the build has no recipe" });
}

/* Each is called for a caller who may ask it, with the catalog ready. */
static void (*const handlers[TEMPLATE_ACTIONS])(struct broker *b, const struct broker_msg *m) = {
	[TEMPLATE_LIST] = versions_list,       [TEMPLATE_SHOW] = versions_show,
	[TEMPLATE_RESIZE] = edit_ask,	       [TEMPLATE_TAG] = edit_ask,
	[TEMPLATE_UNTAG] = edit_ask,	       [TEMPLATE_REMOVE] = edit_ask,
	[TEMPLATE_BUILD_NEW] = builds_new,     [TEMPLATE_BUILD_START] = lacks_recipe,
	[TEMPLATE_BUILD_SHOW] = builds_show,   [TEMPLATE_BUILD_CANCEL] = builds_cancel,
	[TEMPLATE_UPLOAD_FIND] = uploads_find, [TEMPLATE_UPLOAD] = uploads_take,
};

static bool may_ask(const struct broker *b, const struct broker_msg *m, struct refusal *obstacle)
{
	const struct template_request *q = &m->library;

	if (!peer_is_welcome(b->trust, &m->peer, obstacle))
		return false;
	if (q->shared && q->action != TEMPLATE_LIST && q->action != TEMPLATE_SHOW &&
	    !peer_is_operator(&m->peer))
		return refuse(obstacle, REFUSED_FORBIDDEN,
			      "a shared template needs the role operator, and the client "
			      "certificate's OU is %s",
			      m->peer.role);
	if (q->caller != CALLER_HOLDER && q->action == TEMPLATE_UPLOAD)
		return uploads_token_is_right(b, m, obstacle);
	return q->caller == CALLER_HOLDER ||
	       refuse(obstacle, REFUSED_BAD_TOKEN, "this request needs an API key");
}

void templates_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;

	if (may_ask(b, m, &obstacle)) {
		if (catalog_defers(b, m))
			return;
		if (catalog_is_ready(b, &obstacle)) {
			handlers[m->library.action](b, m);
			return;
		}
	}
	template_refuse(b, m, &obstacle);
}

void templates_ask_with(struct broker *b, const struct broker_msg *m, int *recipe)
{
	struct refusal obstacle;

	if (may_ask(b, m, &obstacle))
		builds_start(b, m, recipe);
	else
		template_refuse(b, m, &obstacle);
}

uint64_t templates_tend(struct broker *b)
{
	uint64_t builds_ms = builds_tend(b), cache_ms = cache_tend(b);

	warmth_tend(b);
	return MIN(builds_ms, cache_ms);
}

void templates_init(struct broker *b)
{
	list_init(&b->catalog.versions);
	list_init(&b->catalog.cache);
	list_init(&b->library.turns);
	list_init(&b->library.warm);
	builds_init(b);
}

void templates_done(struct broker *b)
{
	builds_done(b);
	warmth_done(b);
}
