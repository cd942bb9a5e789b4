#include "supervisor/depot/server.h"

#include <poll.h>

#include "lib/log.h"
#include "supervisor/depot/request.h"

#define STARVED_PAUSE_US 10000

static const struct {
	request_fn *serve;
	request_fn *finish; /* once later requests have been let at the item */
	size_t fds;
} types[DEPOT_MSG_TYPES] = {
	[DEPOT_SAVE] = { .serve = serve_save, .fds = 2 },
	[DEPOT_CHECK] = { .serve = serve_check },
	[DEPOT_COPY] = { .serve = serve_copy },
	[DEPOT_AMEND] = { .serve = serve_amend },
	[DEPOT_REMOVE] = { .serve = serve_remove },
	[DEPOT_MAKE_VOLUME] = { .serve = serve_make_volume },
	[DEPOT_OPEN] = { .serve = serve_open },
	[DEPOT_COMMIT] = { .serve = serve_commit, .fds = 1 },
	[DEPOT_EXPORT] = { .serve = serve_export, .finish = finish_export, .fds = 1 },
	[DEPOT_IMPORT] = { .serve = serve_import, .fds = 1 },
	[DEPOT_APPEND] = { .serve = serve_append, .fds = 1 },
	[DEPOT_LINK] = { .serve = serve_link },
};

static const int cause_codes[DEPOT_CAUSES] = {
	[DEPOT_MISSING] = FAIL_MISSING,	  [DEPOT_DAMAGED] = FAIL_DAMAGED,
	[DEPOT_FULL] = FAIL_FULL,	  [DEPOT_OVER_QUOTA] = FAIL_OVER_QUOTA,
	[DEPOT_IN_USE] = FAIL_IN_USE,	  [DEPOT_BAD_ARCHIVE] = FAIL_BAD_ARCHIVE,
	[DEPOT_GUEST_FAULT] = FAIL_GUEST,
};

static int broker = -1;
/* Requests in the order of their coming, until each has had its turn. */
static struct list turns = { &turns, &turns };
static pthread_mutex_t turns_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;

static int tell(const struct depot_msg *m, int fd)
{
	const struct channel_fds fds = { { fd }, fd >= 0 };
	int r;

	while ((r = channel_send(broker, depot_msg_fields, m, &fds)) == -EAGAIN)
		poll(&(struct pollfd){ .fd = broker, .events = POLLOUT }, 1, -1);
	return r;
}

static bool only_reads(const struct depot_msg *m)
{
	return m->type == DEPOT_CHECK || m->type == DEPOT_EXPORT ||
	       (m->type == DEPOT_OPEN && m->access != ACCESS_WRITE && m->access != ACCESS_DRAFT);
}

static bool changes_item_of(const struct depot_msg *m, const struct depot_msg *other)
{
	return !only_reads(m) &&
	       (strcmp(m->item.id, other->item.id) == 0 || strcmp(m->item.id, other->source) == 0);
}

static bool must_wait(const struct request *rq)
{
	list_for_each(struct request, earlier, &turns) {
		if (earlier == rq)
			return false;
		if (changes_item_of(&earlier->m, &rq->m) || changes_item_of(&rq->m, &earlier->m))
			return true;
	}
	return false;
}

static void await_turn(const struct request *rq)
{
	pthread_mutex_lock(&turns_lock);
	while (must_wait(rq))
		pthread_cond_wait(&turn_ended, &turns_lock);
	pthread_mutex_unlock(&turns_lock);
}

static void end_turn(struct request *rq)
{
	pthread_mutex_lock(&turns_lock);
	list_remove(&rq->node);
	pthread_cond_broadcast(&turn_ended);
	pthread_mutex_unlock(&turns_lock);
}

/* Answers, unless the broker has gone, and frees the request. */
static void conclude(struct request *rq, int r, const struct error *err)
{
	struct depot_msg answer = { .type = r < 0 ? DEPOT_FAILED : DEPOT_DONE, .id = rq->m.id };

	if (r == 0) {
		entry_describe(rq->built.e.dir >= 0 ? &rq->built.e : &rq->found, &answer.item);
	} else {
		memcpy(answer.item.id, rq->m.item.id, sizeof(answer.item.id));
		memcpy(answer.item.problem, err->text, sizeof(answer.item.problem));
		for (uint32_t cause = 0; cause < DEPOT_CAUSES; cause++)
			if (cause_codes[cause] == r)
				answer.cause = cause;
		if (answer.cause == DEPOT_BROKEN || answer.cause == DEPOT_DAMAGED)
			log_line("%s", err->text);
		close_fd(&rq->gift);
	}
	/* By the time that the broker hears, streams have ended and what was left over is trash. */
	channel_fds_done(&rq->fds);
	build_done(&rq->built);

	int told = tell(&answer, rq->gift);

	if (told < 0 && told != -EPIPE) {
		log_line("answer the broker: %s", strerror(-told));
		_exit(1);
	}
	close_fd(&rq->gift);
	entry_done(&rq->found);
	end_turn(rq);
	explicit_bzero((void *)rq->m.item.record.data, rq->m.item.record.len);
	free(rq);
}

static void *work(void *request)
{
	struct request *rq = request;
	request_fn *finish = types[rq->m.type].finish;
	struct error err;

	await_turn(rq);

	int r = types[rq->m.type].serve(rq, &err);

	if (r == 0 && finish) {
		end_turn(rq);
		r = finish(rq, &err);
	}
	conclude(rq, r, &err);
	return NULL;
}

static int start_thread(void *(*body)(void *), void *argument, struct error *err)
{
	pthread_attr_t detached;
	pthread_t thread;

	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);

	int r = pthread_create(&thread, &detached, body, argument);

	pthread_attr_destroy(&detached);
	return r ? fail(err, -r, "start a thread: %s", strerror(r)) : 0;
}

static void begin(struct request *rq)
{
	const struct depot_msg *m = &rq->m;
	struct error err;
	int r;

	pthread_mutex_lock(&turns_lock);
	list_append(&turns, &rq->node);
	pthread_mutex_unlock(&turns_lock);
	if (!types[m->type].serve || rq->fds.count != types[m->type].fds ||
	    !is_item_id(m->item.id) ||
	    ((m->type == DEPOT_COPY || m->source[0]) && !is_item_id(m->source)))
		r = fail(&err, -EINVAL, "the broker's request is malformed");
	else
		r = start_thread(work, rq, &err);
	if (r < 0)
		conclude(rq, r, &err);
}

static int hear(struct depot *d)
{
	struct request *rq = malloc(sizeof(*rq));

	/* The message can wait for the requests in progress, which our end would fail. */
	if (!rq) {
		usleep(STARVED_PAUSE_US);
		return 0;
	}
	rq->d = d;
	rq->gift = -1;
	entry_init(&rq->found);
	build_init(&rq->built, d);

	int r = channel_receive_in(rq->packet, broker, depot_msg_fields, &rq->m, &rq->fds);

	if (r == 0)
		begin(rq);
	else
		free(rq);
	return r == -EAGAIN ? 0 : r;
}

/* Memory that is damaged still leaves a boot from the disk, so that is for DEPOT_CHECK to find. */
static int list_item(int dir, const char *name, void *depot)
{
	__attribute__((cleanup(entry_done))) struct entry e;
	struct depot_msg m = { .type = DEPOT_ITEM };
	struct error err;

	entry_init(&e);
	if (!is_item_id(name)) {
		log_line(DEPOT_ITEMS "/%s is no item, and is left alone", name);
		return 0;
	}

	int r = entry_open(depot, &e, name, &err) ?: entry_inspect(&e, false, &err);

	if (e.passing) {
		trash_put(depot, dir, name);
		return 0;
	}
	if (r < 0 && r != FAIL_DAMAGED)
		return r == FAIL_MISSING ? 0 : r;
	entry_describe(&e, &m.item);
	if (r < 0) {
		log_line("%s", err.text);
		memcpy(m.item.problem, err.text, sizeof(m.item.problem));
	}
	return tell(&m, -1);
}

int depot_serve(struct depot *d, int link, struct error *err)
{
	struct pollfd polls[] = { { .fd = link, .events = POLLIN },
				  { .fd = d->core, .events = POLLIN } };
	int r = start_thread(trash_empty_forever, d, err);

	if (r < 0)
		return r;
	broker = link;
	r = each_name(d->items, list_item, d) ?:
						tell(&(struct depot_msg){ .type = DEPOT_LISTED }, -1);
	if (r < 0 && r != -EPIPE)
		return fail(err, r, "list the items: %s", strerror(-r));
	while (r == 0 && !polls[1].revents) {
		poll(polls, ARRAY_LEN(polls), -1);
		r = hear(d);
	}
	return r < 0 && r != -EPIPE ? fail(err, r, "hear the broker: %s", strerror(-r)) : 0;
}
