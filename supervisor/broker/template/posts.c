#include "supervisor/broker/template/posts.h"

#include "lib/clock.h"
#include "lib/msg/store.h"
#include "lib/text/plain_text.h"
#include "supervisor/broker/tell.h"

static int identify(const struct enlistment *order, struct buf *bytes)
{
	struct enlistment bare = *order;

	bare.index = TEMPLATES_MAX;
	bare.token = 1;
	bare.party = order->isolated ? order->party : 0;
	bare.warm = 0;
	return wire_encode(enlistment_fields, &bare, bytes);
}

static struct post *find(const struct broker *b, struct span bytes)
{
	for_each_post(post, b) if (span_equal(span_of(post->bytes, post->len), bytes)) return post;
	return NULL;
}

struct post *posts_find(const struct broker *b, const struct enlistment *order)
{
	cleanup_buf struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);

	return identify(order, &bytes) < 0 ? NULL : find(b, buf_span(&bytes));
}

static bool is_wanted(const struct post *post)
{
	return post->holders > 0 || post->order.warm > 0;
}

/* Returns a free place, if need be that of the post that has been unwanted for longest; or NULL. */
static struct post **make_room(struct broker *b)
{
	struct post **oldest = NULL;

	for (struct post **at = b->posts.at; at < b->posts.at + ENLISTED_MAX; at++) {
		if (!*at)
			return at;
		if (!is_wanted(*at) && (!oldest || (*at)->since_ms < (*oldest)->since_ms))
			oldest = at;
	}
	if (oldest)
		post_dismiss(b, *oldest);
	return oldest;
}

static struct post *add(struct broker *b, struct span bytes, uint64_t party,
			struct refusal *obstacle)
{
	struct post **place = make_room(b);
	struct post *post = place ? malloc(sizeof(*post) + bytes.len) : NULL;

	if (!place)
		refuse(obstacle, REFUSED_POOL_FULL,
		       "%d different templates are warm or have requests waiting already",
		       ENLISTED_MAX);
	else if (!post)
		refuse_no_memory(obstacle);
	if (!post)
		return NULL;
	*post = (struct post){ .state = TEMPLATE_BAKING, .len = bytes.len };
	memcpy(post->bytes, bytes.data, bytes.len);
	wire_decode(enlistment_fields, &post->order, span_of(post->bytes, post->len));
	post->order.index = TEMPLATES_MAX + (place - b->posts.at);
	post->order.token = 0;
	post->order.party = party;
	return *place = post;
}

static void send_order(struct broker *b, const struct post *post)
{
	static struct core_msg m = { .type = CORE_ENLIST };
	static uint8_t setup[sizeof(b->posts.trust) + SCRIPT_MAX];
	struct span own = post->order.spec.setup;

	memcpy(setup, b->posts.trust, b->posts.trust_len);
	memcpy(setup + b->posts.trust_len, own.data, own.len);
	m.enlistment = post->order;
	m.enlistment.spec.setup = span_of(setup, b->posts.trust_len + own.len);
	tell_core(b, &m, NULL);
}

static void clear_shelf(struct broker *b, const struct post *post)
{
	list_for_each(struct warm_slot, slot, &b->shelf)
		if (slot->template == post->order.index)
			shelf_drop(slot);
}

static void start_over(struct broker *b, struct post *post)
{
	clear_shelf(b, post);
	post->state = TEMPLATE_BAKING;
	post->order.token = ++b->posts.last_token;
	send_order(b, post);
}

struct post *posts_hold(struct broker *b, const struct enlistment *order, struct refusal *obstacle)
{
	cleanup_buf struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);
	int r = order->spec.setup.len > SCRIPT_MAX ? -EMSGSIZE : identify(order, &bytes);

	if (r < 0) {
		refuse(obstacle, r == -ENOMEM ? REFUSED_BUSY : REFUSED_INVALID,
		       "describe the template to the pool: %s", strerror(-r));
		return NULL;
	}

	struct post *post = find(b, buf_span(&bytes)) ?:
				    add(b, buf_span(&bytes), order->party, obstacle);

	if (!post)
		return NULL;
	post->holders++;
	if (post->state == TEMPLATE_FAILED && monotonic_ms() >= post->since_ms + POST_FAILED_MS)
		start_over(b, post);
	return post;
}

/* While the disk is tight, a post would keep its bake from being dropped. */
static uint64_t leaves_ms(const struct broker *b, const struct post *post)
{
	if (is_wanted(post))
		return NEVER;
	if (post->state == TEMPLATE_READY)
		return store_shortfall_bytes(&b->node.state, 0) ? 0 :
								  post->since_ms + POST_READY_MS;
	return post->since_ms + (post->state == TEMPLATE_FAILED ? POST_FAILED_MS : POST_BAKING_MS);
}

void post_release(struct broker *b, struct post **held)
{
	struct post *post = *held;

	*held = NULL;
	if (!post || --post->holders > 0)
		return;
	if (post->state == TEMPLATE_UNUSED) {
		free(post);
	} else if (!post->order.token) {
		post_dismiss(b, post);
	} else {
		if (post->state != TEMPLATE_FAILED)
			post->since_ms = monotonic_ms();
		b->posts.due_ms = MIN(b->posts.due_ms, leaves_ms(b, post));
	}
}

void post_announce(struct broker *b, struct post *post, bool afresh)
{
	if (!post->order.token || (afresh && post->state == TEMPLATE_FAILED))
		start_over(b, post);
}

void post_set_warm(struct broker *b, struct post *post, uint32_t warm)
{
	bool changed = post->order.warm != warm;

	post->order.warm = warm;
	if (changed && post->order.token)
		send_order(b, post);
	else if (changed)
		start_over(b, post);
}

void post_dismiss(struct broker *b, struct post *post)
{
	static struct core_msg m = { .type = CORE_DISMISS };

	m.slot.template = post->order.index;
	if (post->order.token)
		tell_core(b, &m, NULL);
	clear_shelf(b, post);
	b->posts.at[post->order.index - TEMPLATES_MAX] = NULL;
	post->state = TEMPLATE_UNUSED;
	if (post->holders == 0)
		free(post);
}

struct post *posts_named(const struct broker *b, const struct core_msg *m)
{
	struct post *post = m->slot.template >= TEMPLATES_MAX ?
				    b->posts.at[m->slot.template - TEMPLATES_MAX] :
				    NULL;

	return post && post->order.token == m->slot.token ? post : NULL;
}

void post_conclude(struct broker *b, struct post *post, const char *problem)
{
	post->state = problem[0] ? TEMPLATE_FAILED : TEMPLATE_READY;
	post->since_ms = monotonic_ms();
	plain_text(post->problem, sizeof(post->problem), span_text(problem));
	b->posts.due_ms = MIN(b->posts.due_ms, leaves_ms(b, post));
}

void posts_set_trust(struct broker *b, struct span frame)
{
	if (span_equal(frame, span_of(b->posts.trust, b->posts.trust_len)))
		return;
	b->posts.trust_len = MIN(frame.len, sizeof(b->posts.trust));
	if (frame.len > 0)
		memcpy(b->posts.trust, frame.data, b->posts.trust_len);
	for_each_post(post, b) if (post->order.token) start_over(b, post);
}

uint64_t posts_tend(struct broker *b)
{
	if (b->posts.due_ms == NEVER || monotonic_ms() < b->posts.due_ms)
		return b->posts.due_ms;

	uint64_t now_ms = monotonic_ms();

	b->posts.due_ms = NEVER;
	for_each_post(post, b)
	{
		uint64_t due_ms = leaves_ms(b, post);

		if (due_ms <= now_ms)
			post_dismiss(b, post);
		else
			b->posts.due_ms = MIN(b->posts.due_ms, due_ms);
	}
	return b->posts.due_ms;
}

void posts_done(struct broker *b)
{
	for (size_t i = 0; i < ENLISTED_MAX; i++) {
		free(b->posts.at[i]);
		b->posts.at[i] = NULL;
	}
}
