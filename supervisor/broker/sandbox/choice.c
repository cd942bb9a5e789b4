#include "supervisor/broker/sandbox/choice.h"

#include <stdio.h>

#include "supervisor/broker/save/clone.h"
#include "supervisor/broker/template/isolation.h"
#include "supervisor/broker/template/library.h"

static bool template_works(const struct node_status *node, const struct template_status *t,
			   struct refusal *obstacle)
{
	if (t->state == TEMPLATE_FAILED)
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s failed: %s", t->name,
			      t->problem);
	return t->state == TEMPLATE_READY || node->ready || !node->problem[0] ||
	       refuse(obstacle, REFUSED_NOT_READY, "the node cannot start: %s", node->problem);
}

bool choice_post_works(const struct request *request, struct refusal *obstacle)
{
	if (request->post->state == TEMPLATE_FAILED)
		return refuse(obstacle, REFUSED_NOT_READY, "the template %s failed: %s",
			      request->reference, request->post->problem);
	return request->post->state != TEMPLATE_UNUSED ||
	       refuse(obstacle, REFUSED_NOT_READY, "the template %s was replaced or removed",
		      request->reference);
}

struct template_status choice_template(const struct broker *b, const struct request *request)
{
	if (!request->post)
		return b->node.templates[request->template];

	const struct sandbox_spec *spec = &request->post->order.spec;
	struct template_status t = { .state = request->post->state,
				     .cpus = spec->cpus,
				     .memory_bytes = spec->memory_bytes,
				     .disk_bytes = spec->disk_bytes };

	memcpy(t.name, request->template_name, sizeof(t.name));
	return t;
}

/* A configured template has only the default tag. */
static bool refers_to(const char *reference, const char *name)
{
	size_t len = strlen(name);

	return strncmp(reference, name, len) == 0 &&
	       (!reference[len] || strcmp(reference + len, ":" DEFAULT_TAG) == 0);
}

static bool find_template(const struct broker *b, const char *name, uint32_t *index,
			  struct refusal *obstacle)
{
	char known[ERROR_SIZE] = "";

	for (*index = 0; *index < b->node.template_count; ++*index) {
		const struct template_status *t = &b->node.templates[*index];
		size_t len = strlen(known);

		if (t->state == TEMPLATE_UNUSED)
			continue;
		if (refers_to(name, t->name))
			return template_works(&b->node, t, obstacle);
		snprintf(known + len, sizeof(known) - len, "%s%s", len ? ", " : "", t->name);
	}
	if (!known[0])
		return refuse(obstacle, REFUSED_NOT_READY, "the node has no templates: %s",
			      b->node.problem[0] ? b->node.problem : "it is still starting");
	return refuse(
		obstacle, REFUSED_NO_TEMPLATE,
		"template: there is no \"%s\"; this node has %s, and `kiln template ls` lists users' own",
		name, known);
}

/* Among the configuration's. The self-test runs nothing of a tenant's. */
static bool choose_template(struct broker *b, struct request *request, struct refusal *obstacle)
{
	const char *tenant = request->peer.tenant;

	if (!find_template(b, request->reference, &request->template, obstacle))
		return false;
	if (!isolation_party(b, tenant) || strcmp(request->template_name, SELFTEST_TEMPLATE) == 0)
		return true;
	request->post = enlist_hold_apart(b, tenant, request->template_name, obstacle);
	if (!request->post)
		return false;
	request->template = request->post->order.index;
	return choice_post_works(request, obstacle);
}

static bool hold_post(struct broker *b, const struct recruit *r, struct request *request,
		      struct refusal *obstacle)
{
	request->post = enlist_hold(b, request->peer.tenant, r, obstacle);
	if (!request->post)
		return false;
	request->template = request->post->order.index;
	memcpy(request->template_name, r->name, sizeof(request->template_name));
	return choice_post_works(request, obstacle);
}

enum search choice_search(struct broker *b, const struct broker_msg *m, struct request *request,
			  struct refusal *obstacle)
{
	bool is_bare = !strchr(request->reference, ':');
	struct refusal why;
	struct recruit r;

	if (choose_template(b, request, obstacle))
		return SEARCH_FOUND;
	if (obstacle->reason != REFUSED_NO_TEMPLATE)
		return SEARCH_REFUSED;
	if (catalog_defers(b, m))
		return SEARCH_OVER;
	if (library_resolve(b, m->peer.tenant, request->reference, &r, &why)) {
		if (is_bare && strcmp(r.tenant, m->peer.tenant) != 0 &&
		    clone_request(b, m, request))
			return SEARCH_OVER;
		return hold_post(b, &r, request, obstacle) ? SEARCH_FOUND : SEARCH_REFUSED;
	}
	if (why.reason == REFUSED_NO_TEMPLATE && is_bare) {
		if (clone_request(b, m, request))
			return SEARCH_OVER;
		/* Unless the name is known, and only lacks the default tag. */
		if (!library_first(b, m->peer.tenant, request->reference) &&
		    !library_first(b, SHARED_TENANT, request->reference))
			return SEARCH_REFUSED;
	}
	*obstacle = why;
	return SEARCH_REFUSED;
}

bool choice_stands(const struct broker *b, const struct request *request, struct refusal *obstacle)
{
	uint32_t index;

	if (request->post)
		return enlist_size_fits(b, &request->post->order.spec, obstacle);
	return find_template(b, request->reference, &index, obstacle) &&
	       (index == request->template ||
		refuse(obstacle, REFUSED_NOT_READY, "the template %s was replaced",
		       request->template_name));
}

bool choice_confirm(struct broker *b, struct request *held, struct refusal *obstacle)
{
	return held->post ? choice_post_works(held, obstacle) : choose_template(b, held, obstacle);
}
