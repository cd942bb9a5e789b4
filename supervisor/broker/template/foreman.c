#include "supervisor/broker/template/foreman.h"

#include <sys/epoll.h>

#include "lib/build/log.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/broker/template/cache.h"
#include "supervisor/broker/template/publish.h"
#include "supervisor/broker/template/workshop.h"
#include "supervisor/broker/volume/layers.h"

_Static_assert(BUILDS_MAX <= 32, "each has a bit in a stock's users");

struct foreman {
	struct change change;
	struct work *work; /* NULL once it is stopped */
	uint32_t place;
	int channel;
	int door; /* of its last sandbox */
	struct errand *errand;
	uint32_t requests, stores;
	uint64_t stored_bytes;
	/* The request in hand. */
	bool busy;
	struct build_msg m;
	int stream;
	struct layer_order order;
	uint8_t room[CHANNEL_MESSAGE_MAX];
};

static uint32_t user_of(const struct foreman *f)
{
	return 1U << f->place;
}

static void idle(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	if (!f->work)
		change_end(b, c);
}

/* The cache gives way to a build, so what it holds counts too. */
static uint64_t free_bytes(const struct broker *b)
{
	uint64_t bytes = b->node.state.free_bytes + cache_sparable_bytes(b);

	return bytes - MIN(bytes, STATE_LOW_BYTES);
}

/* If it has gone, that is heard next, after any last word. One that does not read is stuck, and fails. */
static void say(struct broker *b, struct foreman *f, struct build_msg *m,
		const struct channel_fds *fds)
{
	m->free_bytes = free_bytes(b);
	f->busy = false;
	f->change.step = idle;
	f->change.item[0] = '\0';
	f->change.not_before_ms = 0;
	close_fd(&f->stream);

	int r = channel_send(f->channel, build_msg_fields, m, fds);

	if (r < 0 && r != -EPIPE)
		builds_fail(b, f->work, "the node's kiln-build does not listen", 0);
}

static void say_no(struct broker *b, struct foreman *f, const char *problem)
{
	struct build_msg m = { .type = BUILD_NO };

	snprintf(m.problem, sizeof(m.problem), "%s", problem);
	say(b, f, &m, NULL);
}

static struct build_msg yes_with(struct foreman *f, struct stock *s)
{
	struct build_msg m = { BUILD_YES, .bytes = MIN(s->entry->item.size_bytes, ROOT_BYTES_MAX),
			       .note = s->note };

	s->users |= user_of(f);
	memcpy(m.layer, s->entry->item.id, sizeof(m.layer));
	return m;
}

/* Whether the step can go on. If not, it has ended, has been answered, or will be called again. */
static bool goes_on(struct broker *b, struct foreman *f)
{
	struct change *c = &f->change;

	if (!f->work) {
		change_end(b, c);
		return false;
	}
	if (!c->failed)
		return change_may_ask(b);

	struct entry *source = catalog_get(b, c->item);

	/* So the next build makes it anew. */
	if (c->ask.cause == DEPOT_DAMAGED && source && kind_is_cached(source->item.kind))
		cache_discard(b, source->stock);
	say_no(b, f, c->failure.message);
	return false;
}

/* Each of these three returns NULL once it has answered. */

static struct stock *told_layer(struct broker *b, struct foreman *f)
{
	const struct entry *e = catalog_get(b, f->m.layer);

	if (e && e->item.kind == ITEM_LAYER && !e->doomed && (e->stock->users & user_of(f)))
		return e->stock;
	say_no(b, f, "a layer of this build has gone from the node's cache; build it again");
	return NULL;
}

static struct stock *named_upload(struct broker *b, struct foreman *f)
{
	struct stock *s = cache_find(b, f->change.peer.tenant, ITEM_UPLOAD, f->m.name,
				     strcmp(f->work->owner, SHARED_TENANT) == 0);
	struct refusal why;

	if (s) {
		s->users |= user_of(f);
		return s;
	}
	refuse(&why, REFUSED_INVALID,
	       "the upload %s was not sent, or has gone from the node's cache; send it again",
	       f->m.name);
	say_no(b, f, why.message);
	return NULL;
}

static struct stock *stored_layer(struct broker *b, struct foreman *f)
{
	const struct entry *e = catalog_get(b, f->order.item.id);

	if (!e) {
		say_no(b, f, "the node's depot restarted; build it again");
		return NULL;
	}
	f->stored_bytes += e->item.stored_bytes;
	cache_welcome(b, e->stock);
	return e->stock;
}

static void find_layer(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	if (!goes_on(b, f))
		return;

	struct stock *s = cache_find(b, f->work->owner, ITEM_LAYER, f->m.key, false);
	struct build_msg m = s ? yes_with(f, s) : (struct build_msg){ .type = BUILD_YES };

	say(b, f, &m, NULL);
}

static void tell_stored(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	struct stock *s;

	/* Until it has a user, it could be dropped. So this does not wait for the depot to be free. */
	if (!f->work || c->failed) {
		goes_on(b, f);
	} else if ((s = stored_layer(b, f))) {
		struct build_msg m = yes_with(f, s);

		say(b, f, &m, NULL);
	}
}

/* Has the depot make the layer of f->order, from the source if there is one. */
static void make_layer(struct broker *b, struct foreman *f, const struct stock *source,
		       step_fn *next)
{
	struct change *c = &f->change;
	struct depot_msg m;

	f->order.owner = f->work->owner;
	f->order.stored_bytes = f->stored_bytes;
	if (f->stores == BUILD_STORES_MAX) {
		refuse(&c->failure, REFUSED_INVALID, "a build stores at most %d layers",
		       BUILD_STORES_MAX);
		say_no(b, f, c->failure.message);
		return;
	}
	if (!cache_makes_room(b, c, f->work->owner, f->order.bytes))
		return;
	if (!layer_request(b, &f->order, source, &m, &c->failure)) {
		say_no(b, f, c->failure.message);
		return;
	}
	f->stores++;
	memcpy(c->item, m.source, sizeof(c->item));
	change_ask(b, c, &m, f->stream >= 0 ? &(struct channel_fds){ { f->stream }, 1 } : NULL,
		   next);
	close_fd(&f->stream);
}

static void store(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct stock *parent = NULL;

	if (!goes_on(b, f) || (f->m.layer[0] && !(parent = told_layer(b, f))))
		return;
	f->order = (struct layer_order){ .key = f->m.key, .note = f->m.note, .bytes = f->m.bytes };
	make_layer(b, f, parent, tell_stored);
}

static void adopt(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct stock *upload;

	if (!goes_on(b, f) || !(upload = named_upload(b, f)))
		return;
	f->order = (struct layer_order){ .key = f->m.key, .note = f->m.note };
	make_layer(b, f, upload, tell_stored);
}

static void find_template(struct broker *b, struct change *c);

/* The reference is looked up again, as its scripts were not kept. */
static void template_linked(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	struct stock *s;

	if (!f->work || c->failed) {
		goes_on(b, f);
	} else if ((s = stored_layer(b, f))) {
		s->users |= user_of(f);
		c->item[0] = '\0';
		change_go(b, c, find_template);
	}
}

/* Its root becomes a layer of the cache, so that it stays whatever becomes of the template. */
static void find_template(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	struct layer_source from;

	if (!goes_on(b, f))
		return;
	if (!layer_source_find(b, f->work->owner, f->m.name, &from, &c->failure)) {
		say_no(b, f, c->failure.message);
		return;
	}

	struct stock *s = cache_find(b, f->work->owner, ITEM_LAYER, from.key, false);

	if (s && strcmp(s->root_id, from.root_id) == 0) {
		struct build_msg m = yes_with(f, s);

		m.note = span_of(NULL, 0);
		m.size = (struct template_size){ from.spec->cpus, from.spec->memory_bytes,
						 from.spec->disk_bytes, 0 };
		m.setup = from.spec->setup;
		m.prepare = from.spec->prepare;
		m.rehearse = from.spec->rehearse;
		say(b, f, &m, NULL);
		return;
	}
	f->order = (struct layer_order){ .key = from.key, .configured = from.configured };
	make_layer(b, f, from.version, template_linked);
}

static void open_root(struct broker *b, struct change *c, const struct stock *s, step_fn *next)
{
	struct depot_msg m = { DEPOT_OPEN, .access = ACCESS_ROOT };

	memcpy(m.item.id, s->entry->item.id, sizeof(m.item.id));
	memcpy(c->item, m.item.id, sizeof(c->item));
	change_ask(b, c, &m, NULL, next);
}

static void upload_opened(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct entry *e = catalog_get(b, c->item);

	if (!goes_on(b, f))
		return;
	if (e) {
		struct build_msg m = yes_with(f, e->stock);

		say(b, f, &m, &c->fds);
	} else {
		say_no(b, f, "the upload has gone from the node's cache; send it again");
	}
	channel_fds_done(&c->fds);
}

static void open_upload(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct stock *s;

	if (goes_on(b, f) && (s = named_upload(b, f)))
		open_root(b, c, s, upload_opened);
}

static void layer_opened(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	if (!goes_on(b, f))
		return;
	if (workshop_attach(f->door, f->m.bay, c->fds.count ? c->fds.fd[0] : -1, &c->failure))
		say(b, f, &(struct build_msg){ .type = BUILD_YES }, NULL);
	else
		say_no(b, f, c->failure.message);
	channel_fds_done(&c->fds);
}

static void attach(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct stock *s;

	if (!goes_on(b, f))
		return;
	if (f->door < 0)
		say_no(b, f, "the build has no sandbox");
	else if ((s = told_layer(b, f)))
		open_root(b, c, s, layer_opened);
}

/* kiln-build has the lease, and might not let go of it. */
static void end_sandbox(struct foreman *f)
{
	if (f->door >= 0)
		channel_send(f->door, vmm_msg_fields, &(struct vmm_msg){ .type = VMM_FINISH },
			     NULL);
	close_fd(&f->door);
}

static void sandbox_came(struct broker *b, void *foreman, struct channel_fds *fds,
			 const struct refusal *obstacle)
{
	struct foreman *f = foreman;

	f->errand = NULL;
	if (!fds) {
		say_no(b, f, obstacle->message);
		return;
	}
	f->door = take_fd(&fds->fd[OFFER_FD_DOOR]);
	say(b, f, &(struct build_msg){ .type = BUILD_YES },
	    &(struct channel_fds){ { fds->fd[GRANT_FD_AGENT], fds->fd[GRANT_FD_LEASE] },
				   GRANT_FDS });
}

static void get_sandbox(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	end_sandbox(f);
	c->step = idle;
	f->errand = workshop_sandbox(b, &c->peer, &f->work->size, sandbox_came, f, &c->failure);
	if (!f->errand)
		say_no(b, f, c->failure.message);
}

static void finish(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;
	const struct stock *layer;

	if (!goes_on(b, f) || !(layer = told_layer(b, f)))
		return;
	end_sandbox(f);
	c->step = idle;
	f->work->step_count = f->m.step_count;
	f->work->publication = publish_start(b, f->work, layer, &f->m, &c->failure);
	if (!f->work->publication)
		say_no(b, f, c->failure.message);
}

void foreman_conclude(struct change *c, const char *problem)
{
	struct build_msg m = { .type = problem ? BUILD_NO : BUILD_YES };

	snprintf(m.problem, sizeof(m.problem), "%s", problem ?: "");
	channel_send(((struct foreman *)c)->channel, build_msg_fields, &m, NULL);
}

static step_fn *const first_steps[BUILD_MSG_TYPES] = {
	[BUILD_FIND_LAYER] = find_layer,
	[BUILD_FIND_TEMPLATE] = find_template,
	[BUILD_OPEN_UPLOAD] = open_upload,
	[BUILD_STORE] = store,
	[BUILD_ADOPT] = adopt,
	[BUILD_SANDBOX] = get_sandbox,
	[BUILD_ATTACH] = attach,
	[BUILD_FINISH] = finish,
};

static void hear(struct broker *b, struct foreman *f)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	static struct build_msg aside;
	struct build_msg *m = f->busy ? &aside : &f->m;
	int r = f->busy ? channel_receive(f->channel, build_msg_fields, m, &fds) :
			  channel_receive_in(f->room, f->channel, build_msg_fields, m, &fds);
	char problem[BUILD_PROBLEM_SIZE];

	if (r == -EAGAIN)
		return;
	/* Whatever it does, the name is about to be there. */
	if (f->work->naming) {
		epoll_ctl(b->builds.epoll, EPOLL_CTL_DEL, f->channel, NULL);
	} else if (r == 0 && m->type == BUILD_FAIL) {
		build_line_clean(problem, sizeof(problem), span_text(m->problem));
		f->work->step_count = m->step_count;
		builds_fail(b, f->work, problem[0] ? problem : "it failed", m->step);
	} else if (r == -EPIPE) {
		builds_fail(b, f->work,
			    "the node's kiln-build ended early; `kiln logs` may say why", 0);
	} else if (r < 0 || f->busy || !first_steps[m->type] ||
		   fds.count != (m->type == BUILD_STORE && m->bytes > 0)) {
		builds_fail(b, f->work, "the node's kiln-build sent a bad message", 0);
	} else if (f->requests++ == BUILD_REQUESTS_MAX) {
		snprintf(problem, sizeof(problem),
			 "a build may ask at most %d times for layers, uploads and sandboxes",
			 BUILD_REQUESTS_MAX);
		builds_fail(b, f->work, problem, 0);
	} else {
		f->busy = true;
		f->stream = fds.count ? take_fd(&fds.fd[0]) : -1;
		f->change.failed = false;
		change_go(b, &f->change, first_steps[m->type]);
	}
}

void foremen_hear(struct broker *b)
{
	struct epoll_event events[BUILDS_MAX];
	int count = epoll_wait(b->builds.epoll, events, BUILDS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct foreman *f = (struct foreman *)b->builds.foremen[events[i].data.u32];

		if (f && f->work)
			hear(b, f);
	}
}

void foreman_stop(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	f->work = NULL;
	workshop_cancel(b, f->errand);
	f->errand = NULL;
	end_sandbox(f);
	if (f->channel >= 0)
		epoll_ctl(b->builds.epoll, EPOLL_CTL_DEL, f->channel, NULL);
	close_fd(&f->channel);
	close_fd(&f->stream);
	b->stirred = true;
}

static void release(struct broker *b, struct change *c)
{
	struct foreman *f = (struct foreman *)c;

	foreman_stop(b, c);
	cache_release(b, user_of(f));
	b->builds.foremen[f->place] = NULL;
	b->builds.stirred = true;
}

struct change *foreman_start(struct broker *b, struct work *w, struct refusal *obstacle)
{
	struct change *c = change_new(b, sizeof(struct foreman), w->peer.tenant, NULL, idle,
				      obstacle);
	struct foreman *f = (struct foreman *)c;
	struct build_msg begin = { BUILD_BEGIN, .size = w->size,
				   .note = b->ceiling.ca.len <= LAYER_NOTE_MAX ? b->ceiling.ca :
										 span_of(NULL, 0) };

	if (!c)
		return NULL;
	while (b->builds.foremen[f->place])
		f->place++;
	b->builds.foremen[f->place] = c;
	c->peer = w->peer;
	c->release = release;
	f->door = f->stream = -1;
	f->channel = workshop_start(b, w->recipe, w->log, obstacle);
	if (f->channel < 0)
		return NULL;
	if (epoll_ctl(b->builds.epoll, EPOLL_CTL_ADD, f->channel,
		      &(struct epoll_event){ EPOLLIN, .data.u32 = f->place }) < 0) {
		refuse(obstacle, REFUSED_BUSY, "watch the build: %m");
		return NULL;
	}
	begin.free_bytes = free_bytes(b);
	channel_send(f->channel, build_msg_fields, &begin, NULL);
	f->work = w;
	return c;
}
