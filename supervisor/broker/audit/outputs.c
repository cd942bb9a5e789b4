#include "supervisor/broker/audit/outputs.h"

#include <strings.h>
#include <sys/epoll.h>

#include "lib/clock.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "supervisor/broker/audit/allowance.h"
#include "supervisor/broker/audit/output_store.h"
#include "supervisor/broker/audit/trail.h"
#include "supervisor/broker/sandbox/use.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/tell.h"

#define READ_BYTES (64 * KIB)
/* Of one guest in a tick, where each read counts for READ_MIN_BYTES at least. An agent sends less. */
#define TICK_MS 250
#define TICK_BYTES MIB
#define READ_MIN_BYTES (4 * KIB)
/* How often a sandbox whose stream has closed is looked at. */
#define CLOSED_MS 1000
#define TURN_COPIES 16
#define SHARE_MIN_BYTES (2 * LOG_TEXT_MAX)
#define COMPLAINT_GAP_MS 60000

struct copy {
	struct list node;
	struct standing *standing; /* held */
	uint64_t serial;
	int fd; /* -1 once the stream has closed */
	struct buf frames;
	uint64_t tick_ends_ms, tick_bytes;
	bool held_back;
};

struct outputs {
	struct output_store store;
	struct list copies;
	size_t count, bytes; /* of the copies, and their memory */
	json_t *erased;	     /* by id, the runs that went on when their tenants were erased */
	int epoll;
	uint64_t due_ms, complain_ms;
};

static const struct operation_traits reading = {
	"log", ROLE_CLIENT | ROLE_OPERATOR | ROLE_KEY | ROLE_GUEST, .plain = true
};

void outputs_open(struct broker *b, int dir)
{
	struct outputs *o = dir < 0 ? NULL : malloc(sizeof(*o));

	if (!o)
		return;
	*o = (struct outputs){ .epoll = epoll_create1(EPOLL_CLOEXEC), .due_ms = NEVER };
	list_init(&o->copies);

	int r = output_store_open(&o->store, dir);

	if (r < 0)
		log_line("list what is kept of sandboxes' output: %s", strerror(-r));
	b->broken |= o->epoll < 0;
	b->outputs = o;
}

int outputs_epoll(const struct broker *b)
{
	return b->outputs ? b->outputs->epoll : -1;
}

static void copy_free(struct outputs *o, struct copy *c)
{
	o->count--;
	o->bytes -= c->frames.capacity;
	list_remove(&c->node);
	close_fd(&c->fd);
	buf_done(&c->frames);
	standing_drop(&c->standing);
	free(c);
}

void outputs_done(struct broker *b)
{
	struct outputs *o = b->outputs;

	if (!o)
		return;
	list_for_each(struct copy, c, &o->copies)
		copy_free(o, c);
	output_store_close(&o->store);
	json_decref(o->erased);
	close_fd(&o->epoll);
	free(o);
	b->outputs = NULL;
}

static struct kept_output output_of(const struct standing *s, struct span frames)
{
	struct kept_output out = { .key_count = s->key_count, .frames = frames };

	memcpy(out.sandbox, s->sandbox, sizeof(out.sandbox));
	memcpy(out.keys, s->keys, sizeof(out.keys));
	while ((s = s->parent) && out.parent_count < CHILD_DEPTH_MAX)
		memcpy(out.parents[out.parent_count++], s->sandbox, sizeof(s->sandbox));
	return out;
}

void outputs_keep(struct broker *b, struct standing *s, struct span frames)
{
	struct outputs *o = b->outputs;
	struct refusal full;

	if (o && json_object_del(o->erased, s->sandbox) == 0)
		return;
	/* Each counts for its share of a file, which holds only so many. */
	if (!o || frames.len == 0 || trail_is_light(b, s) || !disk_has_room(b, &full) ||
	    (s->parent &&
	     !allowance_keeps_output(b, s,
				     MAX(frames.len, OUTPUT_FILE_BYTES / OUTPUT_FILE_SANDBOXES))))
		return;

	const struct kept_output output = output_of(s, frames);
	int r = output_store_put(&o->store, s->maker.tenant, &output);

	if (r < 0 && monotonic_ms() >= o->complain_ms) {
		log_line("keep the output of %s: %s", s->sandbox, strerror(-r));
		o->complain_ms = monotonic_ms() + COMPLAINT_GAP_MS;
	}
}

static void watch(const struct outputs *o, struct copy *c, int change)
{
	struct epoll_event event = { c->held_back ? 0 : EPOLLIN, { .ptr = c } };

	if (epoll_ctl(o->epoll, change, c->fd, &event) < 0)
		close_fd(&c->fd);
}

static void wake_by(struct outputs *o, uint64_t due_ms)
{
	o->due_ms = MIN(o->due_ms, due_ms);
}

static void hang_up(struct outputs *o, struct copy *c)
{
	close_fd(&c->fd);
	frames_keep_whole(&c->frames);
	c->held_back = false;
	o->due_ms = 0;
}

static struct copy *copy_of(struct outputs *o, const struct sandbox *s)
{
	list_for_each(struct copy, c, &o->copies)
		if (c->serial == s->serial)
			return c;

	struct copy *c = malloc(sizeof(*c));

	if (!c)
		return NULL;
	*c = (struct copy){ .standing = standing_hold(s->standing),
			    .serial = s->serial,
			    .fd = -1,
			    .frames = BUF_INIT(LOG_KEPT_BYTES + READ_BYTES) };
	list_append(&o->copies, &c->node);
	o->count++;
	return c;
}

static bool send_request(int stream)
{
	static const struct report_msg follow = { .type = REPORT_FOLLOW_LOG };
	cleanup_buf struct buf frame = BUF_INIT(KIB);

	return agent_put_family(&frame, AGENT_REPORT, report_msg_fields, &follow) == 0 &&
	       tell_stream(stream, buf_span(&frame)) == 0;
}

void outputs_follow(struct broker *b, const struct sandbox *s)
{
	struct outputs *o = b->outputs;
	struct copy *c = o && !trail_is_light(b, s->standing) ? copy_of(o, s) : NULL;
	cleanup_fds struct channel_fds stream = { .count = 0 };
	struct refusal obstacle;

	if (!c || c->fd >= 0)
		return;
	if (use_open_stream(s->door, s->record.id, &stream, &obstacle) &&
	    send_request(stream.fd[0])) {
		c->fd = take_fd(&stream.fd[0]);
		watch(o, c, EPOLL_CTL_ADD);
	}
	if (c->fd < 0)
		hang_up(o, c);
}

void outputs_follow_again(struct broker *b, const struct sandbox *s)
{
	cleanup_buf struct buf bytes = BUF_INIT(0);
	struct kept_output output;

	if (b->outputs && output_store_get(&b->outputs->store, s->record.tenant, s->record.id,
					   &bytes, &output) == 0)
		outputs_follow(b, s);
}

/* It moves what is left into memory of its own size. */
static void cut_to(struct outputs *o, struct copy *c, size_t bytes)
{
	struct buf smaller = BUF_INIT(c->frames.max);

	if (c->frames.capacity <= bytes)
		return;
	if (!frames_keep_last(&c->frames, bytes))
		hang_up(o, c);
	if (buf_put(&smaller, c->frames.data, c->frames.len) < 0)
		return;
	o->bytes += smaller.capacity - c->frames.capacity;
	buf_done(&c->frames);
	c->frames = smaller;
}

/* Returns the bytes that came. A frame too long for any entry ends the stream. */
static size_t read_copy(struct outputs *o, struct copy *c)
{
	static uint8_t bytes[READ_BYTES];
	size_t capacity = c->frames.capacity;
	ssize_t n = read(c->fd, bytes, sizeof(bytes));

	if (n < 0 && errno == EAGAIN)
		return 0;
	if (n <= 0 || buf_put(&c->frames, bytes, n) < 0 ||
	    !frames_keep_last(&c->frames, LOG_KEPT_BYTES))
		hang_up(o, c);
	o->bytes += c->frames.capacity - capacity;
	return MAX(n, 0);
}

static void hear(struct outputs *o, struct copy *c, uint64_t now_ms)
{
	size_t bytes = read_copy(o, c);

	if (now_ms >= c->tick_ends_ms) {
		c->tick_ends_ms = now_ms + TICK_MS;
		c->tick_bytes = 0;
	}
	c->tick_bytes += MAX(bytes, READ_MIN_BYTES);
	/* A hang-up is still heard, and what came before it is bounded. */
	if (c->fd >= 0 && !c->held_back && c->tick_bytes >= TICK_BYTES) {
		c->held_back = true;
		watch(o, c, EPOLL_CTL_MOD);
		wake_by(o, c->tick_ends_ms);
	}
}

void outputs_hear(struct broker *b)
{
	struct outputs *o = b->outputs;
	struct epoll_event events[TURN_COPIES];
	int count = epoll_wait(o->epoll, events, TURN_COPIES, 0);

	for (int i = 0; i < count; i++)
		hear(o, events[i].data.ptr, monotonic_ms());
	if (o->bytes > OUTPUT_COPIES_BYTES)
		list_for_each(struct copy, c, &o->copies)
			cut_to(o, c, MAX(OUTPUT_COPIES_BYTES / 2 / o->count, SHARE_MIN_BYTES));
}

/* A guest can close the stream as often as it is opened, so its copy is stored only at its end. */
uint64_t outputs_tend(struct broker *b, uint64_t now_ms)
{
	struct outputs *o = b->outputs;

	if (!o || now_ms < o->due_ms)
		return o ? o->due_ms : NEVER;
	o->due_ms = NEVER;
	list_for_each(struct copy, c, &o->copies) {
		if (c->held_back && now_ms >= c->tick_ends_ms) {
			c->held_back = false;
			watch(o, c, EPOLL_CTL_MOD);
		}
		if (c->held_back) {
			wake_by(o, c->tick_ends_ms);
		} else if (c->fd < 0 && c->standing->serial == c->serial) {
			wake_by(o, now_ms + CLOSED_MS);
		} else if (c->fd < 0) {
			outputs_keep(b, c->standing, buf_span(&c->frames));
			copy_free(o, c);
		}
	}
	return o->due_ms;
}

int outputs_erase(struct broker *b, const char *tenant, struct error *err)
{
	struct outputs *o = b->outputs;

	if (!o)
		return 0;
	list_for_each(struct copy, c, &o->copies)
		if (strcmp(c->standing->maker.tenant, tenant) == 0)
			copy_free(o, c);
	o->erased = o->erased ?: json_object();
	list_for_each(struct standing, s, &b->standings)
		if (s->kind == STANDING_RUN && strcmp(s->maker.tenant, tenant) == 0 &&
		    json_object_set_new(o->erased, s->sandbox, json_true()) < 0)
			return fail(err, -ENOMEM, "the broker is out of memory");

	int r = output_store_erase(&o->store, tenant);

	return r < 0 ? fail(err, r, "remove its sandboxes' output: %s", strerror(-r)) : 0;
}

/* Just after a kill its vmm may be there still, with the last of the log unread. */
static int find_output(struct outputs *o, const char *tenant, const char *id, struct buf *bytes,
		       struct kept_output *out)
{
	struct copy *newest = NULL;

	list_for_each(struct copy, c, &o->copies)
		if (strcmp(c->standing->maker.tenant, tenant) == 0 &&
		    strcasecmp(c->standing->sandbox, id) == 0)
			newest = c;
	for (size_t i = 0; newest && newest->fd >= 0 && i < TICK_BYTES / READ_BYTES; i++)
		if (read_copy(o, newest) == 0)
			break;
	if (!newest || newest->frames.len == 0)
		return output_store_get(&o->store, tenant, id, bytes, out);
	*out = output_of(newest->standing, buf_span(&newest->frames));
	return 0;
}

static bool is_seen_by(const struct broker *b, const struct kept_output *o, const struct peer *peer)
{
	const struct viewer v = viewer_of(b, peer);
	bool seen = !v.key && !v.guest;

	for (uint32_t i = 0; v.key && i < o->key_count; i++)
		seen |= strcmp(o->keys[i], v.key) == 0;
	for (uint32_t i = 0; v.guest && i < o->parent_count; i++)
		seen |= strcmp(o->parents[i], v.guest->sandbox) == 0;
	return seen && !v.blind;
}

/* Returns a descriptor, or -1 and why. */
static int seal_output(struct broker *b, const struct broker_msg *m, struct refusal *obstacle)
{
	cleanup_buf struct buf bytes = BUF_INIT(0);
	struct kept_output output = { .key_count = 0 };
	struct output_question q = { .sandbox = "" };
	int r = wire_decode(output_question_fields, &q, m->body);

	if (r < 0 || !b->outputs || q.caller != CALLER_HOLDER)
		r = -ENOENT;
	r = r ?: find_output(b->outputs, m->peer.tenant, q.sandbox, &bytes, &output);
	if (r == 0)
		r = is_seen_by(b, &output, &m->peer) ? sealed_new(output.frames) : -ENOENT;
	if (r == -ENOENT)
		refuse(obstacle, REFUSED_NO_SANDBOX, "no output is kept of that sandbox");
	else if (r < 0)
		refuse(obstacle, r == -EBADMSG ? REFUSED_DAMAGED : REFUSED_BUSY,
		       "what was kept of the sandbox's output cannot be read: %s", strerror(-r));
	return MAX(r, -1);
}

void outputs_ask(struct broker *b, const struct broker_msg *m)
{
	struct refusal obstacle;
	cleanup_close int sealed = peer_is_welcome(b->trust, &m->peer, &obstacle) ?
					   seal_output(b, m, &obstacle) :
					   -1;
	const struct operation op = { .kind = OPERATION_NAMED,
				      .peer = &m->peer,
				      .traits = &reading,
				      .obstacle = sealed < 0 ? &obstacle : NULL };

	if (permit(b, m->id, &op))
		tell_reply(b, m->id, span_of(NULL, 0), &(struct channel_fds){ { sealed }, 1 });
}
