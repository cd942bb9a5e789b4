#include "supervisor/broker/template/enlist.h"

#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/script.h"
#include "lib/linux/sealed.h"
#include "supervisor/broker/template/isolation.h"
#include "supervisor/broker/sandbox/errand.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/template/stock.h"
#include "supervisor/broker/tell.h"

/* Tenants' names are the operator's choice, so a plain hash tells them apart. */
static struct enlistment order_of(const struct broker *b, const char *tenant,
				  const struct recruit *r)
{
	struct enlistment order = { .party = text_hash(r->tenant), .spec = r->spec };

	memcpy(order.item, r->item, sizeof(order.item));
	memcpy(order.root_id, r->root_id, sizeof(order.root_id));
	isolation_apply(b, tenant, &order);
	return order;
}

static struct post *post_of(const struct broker *b, const struct recruit *r)
{
	const struct enlistment order = order_of(b, r->tenant, r);

	return posts_find(b, &order);
}

static unsigned long long mib_up(uint64_t bytes)
{
	return ALIGN_UP(bytes, MIB) / MIB;
}

static bool is_size(const char *name, uint64_t bytes, uint64_t min, uint64_t max, uint64_t unit,
		    struct refusal *obstacle)
{
	return (bytes >= min && bytes <= max && bytes % unit == 0) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "a sandbox's %s is from %llu MiB to %llu GiB, in steps of %llu MiB", name,
		      min / MIB, max / GIB, unit / MIB);
}

bool enlist_size_fits(const struct broker *b, const struct sandbox_spec *spec,
		      struct refusal *obstacle)
{
	uint32_t cpus = MIN(b->node.machine.cpus ?: SANDBOX_CPUS_MAX, SANDBOX_CPUS_MAX);

	if (!is_size("memory", spec->memory_bytes, SANDBOX_MEMORY_MIN, SANDBOX_MEMORY_MAX,
		     SANDBOX_MEMORY_UNIT, obstacle) ||
	    !is_size("disk", spec->disk_bytes, SANDBOX_DISK_MIN, SANDBOX_DISK_MAX,
		     SANDBOX_DISK_UNIT, obstacle))
		return false;
	if (b->node.pool_bytes == 0)
		return refuse(obstacle, REFUSED_NOT_READY, "the node has no pool: %s",
			      b->node.problem[0] ? b->node.problem : "it is still starting");
	if (spec->cpus == 0 || spec->cpus > cpus)
		return refuse(obstacle, REFUSED_INVALID,
			      "a sandbox on this node has 1 to %u CPUs, not %u", cpus, spec->cpus);
	return slot_cost_bytes(spec) <= b->node.pool_bytes ||
	       refuse(obstacle, REFUSED_INVALID,
		      "a sandbox of %llu MiB needs %llu with its overhead, and the node's whole pool "
		      "has %llu (pool.memory)",
		      spec->memory_bytes / MIB, mib_up(slot_cost_bytes(spec)),
		      b->node.pool_bytes / MIB);
}

uint64_t enlist_disk_max(const struct broker *b, const char *tenant)
{
	uint64_t largest = TEMPLATE_DISK_DEFAULT;

	if (!tenant[0] || quota_of(b, tenant) == NO_QUOTA)
		return SANDBOX_DISK_MAX;
	for (uint32_t i = 0; i < b->node.template_count; i++)
		largest = MAX(largest, b->node.templates[i].disk_bytes);
	return largest;
}

static bool warm_fits(const struct broker *b, const struct recruit *r, uint32_t warm,
		      const struct recruit *replaced, struct refusal *obstacle)
{
	const struct post *own = post_of(b, r), *old = replaced ? post_of(b, replaced) : NULL;
	uint64_t taken_bytes = 0, cost = slot_cost_bytes(&r->spec);
	uint32_t templates = 0;

	for (const struct template_status *t = b->node.templates;
	     t < b->node.templates + b->node.template_count; t++)
		taken_bytes += t->warm_target * size_cost_bytes(t->memory_bytes, t->cpus);
	for_each_post(post, b)
	{
		if (post == own || post == old)
			continue;
		taken_bytes += post->order.warm * slot_cost_bytes(&post->order.spec);
		templates += post->order.warm > 0;
	}

	uint64_t left_bytes = b->node.pool_bytes - MIN(taken_bytes, b->node.pool_bytes);
	unsigned long long most = MIN(left_bytes / cost, SLOTS_MAX);

	if (templates >= WARM_TEMPLATES_MAX)
		return refuse(obstacle, REFUSED_CONFLICT,
			      "warm: the node keeps %d of its users' templates warm already",
			      WARM_TEMPLATES_MAX);
	return warm <= most ||
	       refuse(obstacle, REFUSED_CONFLICT,
		      "warm: a slot needs %llu MiB, and other templates' warm slots leave %llu of the "
		      "pool's %llu; lower it to %llu",
		      mib_up(cost), left_bytes / MIB, b->node.pool_bytes / MIB, most);
}

bool enlist_fits(const struct broker *b, const struct recruit *r, uint32_t warm,
		 const struct recruit *replaced, struct refusal *obstacle)
{
	if (!enlist_size_fits(b, &r->spec, obstacle))
		return false;
	if (r->spec.disk_bytes > enlist_disk_max(b, r->tenant))
		return refuse(obstacle, REFUSED_OVER_QUOTA,
			      "a tenant with a quota gets a disk of at most %llu MiB; the node's "
			      "operator can raise that by configuring a template with a larger one",
			      enlist_disk_max(b, r->tenant) / MIB);
	return warm == 0 || warm_fits(b, r, warm, replaced, obstacle);
}

struct post *enlist_hold(struct broker *b, const char *tenant, const struct recruit *r,
			 struct refusal *obstacle)
{
	const struct enlistment order = order_of(b, tenant, r);

	return enlist_size_fits(b, &r->spec, obstacle) ? posts_hold(b, &order, obstacle) : NULL;
}

struct post *enlist_hold_apart(struct broker *b, const char *tenant, const char *name,
			       struct refusal *obstacle)
{
	const struct template_plan *t = enlist_configured(b, name);

	if (!t || t->problem[0]) {
		refuse(obstacle, REFUSED_NOT_READY, "the template %s is being changed", name);
		return NULL;
	}

	struct enlistment order = { .spec = t->spec, .boots = !t->snapshot };

	memcpy(order.source, t->source, sizeof(order.source));
	memcpy(order.root_id, t->root_id, sizeof(order.root_id));
	isolation_apply(b, tenant, &order);
	return posts_hold(b, &order, obstacle);
}

struct enlist_wait *enlist_bake(struct broker *b, const struct recruit *r, enlist_fn *done,
				void *owner)
{
	const struct errand model = { .owner = owner, .baked = done };
	const struct peer peer = peer_of_tenant(r->tenant);
	struct refusal obstacle;
	struct post *post = disk_has_room(b, &obstacle) ? enlist_hold(b, r->tenant, r, &obstacle) :
							  NULL;

	return (struct enlist_wait *)errand_new(b, &model, &peer, r->name, post, &obstacle);
}

void enlist_cancel(struct broker *b, struct enlist_wait *wait)
{
	errand_cancel(b, (struct errand *)wait);
}

/* It is enlisted even if the pool is too small for it now: core gives it what room there is. */
void enlist_keep_warm(struct broker *b, const struct recruit *r, uint32_t warm)
{
	const struct enlistment order = order_of(b, r->tenant, r);
	struct refusal obstacle;

	if (warm == 0 && !posts_find(b, &order))
		return;

	struct post *post = posts_hold(b, &order, &obstacle);

	if (post)
		post_set_warm(b, post, MIN(warm, SLOTS_MAX));
	else
		log_line("the template in %s is not kept warm: %s", r->item, obstacle.message);
	post_release(b, &post);
}

void enlist_dismiss(struct broker *b, const char *item)
{
	static const struct core_msg trim = { .type = CORE_TRIM };

	for_each_post(post, b)
	{
		if (!item[0] || strcmp(post->order.item, item) != 0)
			continue;

		struct post *held = post;

		held->holders++;
		post_dismiss(b, held);
		queue_review_post(b, held);
		post_release(b, &held);
	}
	tell_core(b, &trim, NULL);
}

void enlist_heard(struct broker *b, const struct core_msg *m)
{
	struct post *post = posts_named(b, m);

	if (!post)
		return;
	post_conclude(b, post, m->slot.why);
	queue_review_post(b, post);
}

const struct template_plan *enlist_configured(const struct broker *b, const char *name)
{
	for (uint32_t i = 0; b->plan && i < b->plan->template_count; i++)
		if (strcmp(b->plan->templates[i].name, name) == 0)
			return &b->plan->templates[i];
	return NULL;
}

/* Takes the TRUST off its front, if there is one. */
static void take_trust(struct span *setup, struct span *trust)
{
	struct cursor rest = cursor_of(*setup);
	struct agent_msg m;

	if (script_next(&rest, &m) <= 0 || m.type != AGENT_TRUST)
		return;
	*trust = span_of(setup->data, setup->len - rest.left);
	*setup = span_of(rest.at, rest.left);
}

static void forget_plan(struct broker *b)
{
	free(b->plan);
	b->plan = NULL;
	buf_done(&b->plan_bytes);
}

void enlist_take_plan(struct broker *b, int fd)
{
	struct span trust = span_of(NULL, 0);

	forget_plan(b);
	b->plan = calloc(1, sizeof(*b->plan));

	int r = b->plan ? sealed_read(fd, &b->plan_bytes) : -ENOMEM;

	if (r < 0 || (r = wire_decode(plan_fields, b->plan, buf_span(&b->plan_bytes))) < 0) {
		log_line("read the node's templates: %s; none can be built on", strerror(-r));
		forget_plan(b);
		return;
	}
	for (uint32_t i = 0; i < b->plan->template_count; i++)
		take_trust(&b->plan->templates[i].spec.setup, &trust);
	posts_set_trust(b, trust);
}

void enlist_init(struct broker *b)
{
	b->posts.due_ms = NEVER;
	b->plan_bytes = BUF_INIT(PLAN_MAX);
	list_init(&b->errands_over);
}

void enlist_done(struct broker *b)
{
	errands_done(b);
	posts_done(b);
	forget_plan(b);
}
