#include "supervisor/vmm/device/streams.h"

#include <assert.h>

/* A port is a place and a count of its uses, so a late packet finds no later stream. */
#define PORT_STEP 1024
#define SPARE_SHARE 4

_Static_assert(STREAMS_PLACES < PORT_STEP && STREAMS_FIRST_PORT % PORT_STEP == 0, "port to place");

void streams_init(struct streams *all)
{
	*all = (struct streams){ .places = { &all->first },
				 .spare_bytes = STREAMS_SPARE_BYTES,
				 .calls_spare_bytes = CALLS_SPARE_BYTES };
	list_init(&all->line);
	stream_init(&all->first, STREAMS_FIRST_PORT, STREAM_WINDOW_MAX);
}

static bool is_call(const struct stream *s)
{
	return s->port % PORT_STEP >= STREAMS_FIRST_CALL;
}

static uint32_t *spare_for(struct streams *all, const struct stream *s)
{
	return is_call(s) ? &all->calls_spare_bytes : &all->spare_bytes;
}

static void release(struct streams *all, struct stream *s)
{
	all->places[s->port % PORT_STEP] = NULL;
	stream_done(s);
	if (s != &all->first) {
		*spare_for(all, s) += s->window - s->window_min;
		free(s);
	}
}

void streams_done(struct streams *all)
{
	for (uint32_t i = 0; i < STREAMS_PLACES; i++)
		if (all->places[i])
			release(all, all->places[i]);
}

struct stream *streams_find(struct streams *all, uint32_t port)
{
	struct stream *s = port % PORT_STEP < STREAMS_PLACES ? all->places[port % PORT_STEP] : NULL;

	return s && s->port == port ? s : NULL;
}

static bool joins(const struct stream *s, uint32_t host_port, uint32_t guest_port)
{
	return s && s->guest_port == guest_port && s->host_port == host_port && stream_is_live(s);
}

struct stream *streams_between(struct streams *all, uint32_t host_port, uint32_t guest_port)
{
	struct stream *s = streams_find(all, host_port);

	for (uint32_t i = STREAMS_FIRST_CALL; host_port == EGRESS_PORT && i < STREAMS_PLACES; i++)
		if (joins(all->places[i], host_port, guest_port))
			return all->places[i];
	return joins(s, host_port, guest_port) ? s : NULL;
}

void streams_queue_reset(struct streams *all, struct reset reset)
{
	assert(all->reset_count < ARRAY_LEN(all->resets));
	all->resets[all->reset_count++] = reset;
}

static struct reset reset_of(const struct stream *s)
{
	return (struct reset){ s->host_port, s->guest_port, s->credit.received };
}

static void pass_reset_on(struct streams *all, struct stream *s)
{
	if (s->reset_due)
		streams_queue_reset(all, reset_of(s));
	s->reset_due = false;
}

void streams_drop(struct streams *all, struct stream *s)
{
	stream_close(s);
	pass_reset_on(all, s);
	release(all, s);
}

/*
 * Its holder is done both ways, and it waits for the guest to take the last of its input. A call may
 * wait for ever: a slow reader must get the end of its download, and the place is the guest's to waste.
 */
static bool is_orphan(const struct stream *s)
{
	return !is_call(s) && s->phase != STREAM_CLOSED && s->holder.ending && s->holder.deaf;
}

static bool is_widened(const struct streams *all, const struct stream *s)
{
	return s != &all->first && s->phase == STREAM_OPEN && s->window > s->window_min;
}

void streams_settle(struct streams *all, struct stream *s)
{
	stream_settle(s);
	pass_reset_on(all, s);
	if (stream_finished(s)) {
		release(all, s);
		return;
	}

	uint32_t *spare = spare_for(all, s);

	*spare += stream_narrow(s);
	*spare -= stream_widen(s, *spare / SPARE_SHARE);
	all->wants_sweep |= is_orphan(s) || is_widened(all, s);
	if (stream_data_due(s) == 0 && stream_control_due(s) == VIRTIO_VSOCK_OP_INVALID)
		list_remove(&s->node);
	else if (list_empty(&s->node))
		list_append(&all->line, &s->node);
}

static void sweep(struct streams *all, struct stream *s)
{
	if (is_orphan(s)) {
		if (s->idle && holder_has_read_all(&s->holder))
			streams_drop(all, s);
		else
			all->wants_sweep = s->idle = true;
	} else if (is_widened(all, s)) {
		stream_sweep(s);
		streams_settle(all, s);
	}
}

int streams_sweep(struct streams *all, uint64_t now_ms)
{
	if (all->wants_sweep && now_ms >= all->sweep_ms) {
		all->wants_sweep = false;
		all->sweep_ms = now_ms + STREAMS_SWEEP_MS;
		for (uint32_t i = 0; i < STREAMS_PLACES; i++)
			if (all->places[i])
				sweep(all, all->places[i]);
	}
	return all->wants_sweep ? (int)(all->sweep_ms - now_ms) : -1;
}

/* Returns 0 if there is none. */
static uint32_t make_place(struct streams *all)
{
	struct stream *oldest = NULL;

	for (uint32_t i = 1; i < STREAMS_FIRST_CALL; i++)
		if (!all->places[i])
			return i;
	for (uint32_t i = 1; i < STREAMS_FIRST_CALL; i++)
		if ((!oldest || all->places[i]->serial < oldest->serial) &&
		    is_orphan(all->places[i]) && holder_has_read_all(&all->places[i]->holder))
			oldest = all->places[i];
	if (!oldest)
		return 0;

	uint32_t place = oldest->port % PORT_STEP;

	streams_drop(all, oldest);
	return place;
}

static struct stream *fill_place(struct streams *all, uint32_t place, uint32_t window)
{
	struct stream *s = malloc(sizeof(*s));

	if (!s)
		return NULL;
	stream_init(s, STREAMS_FIRST_PORT + all->uses[place]++ * PORT_STEP + place, window);
	s->serial = ++all->opened;
	all->places[place] = s;
	return s;
}

int streams_open(struct streams *all, int *fd, uint32_t *port)
{
	uint32_t place = make_place(all);

	if (place == 0)
		return -EMFILE;

	struct stream *s = fill_place(all, place, STREAM_WINDOW_MIN);

	if (!s)
		return -ENOMEM;
	*port = s->port;
	stream_join(s, take_fd(fd));
	s->phase = STREAM_REQUEST_DUE;
	list_append(&all->line, &s->node);
	return 0;
}

struct stream *streams_accept(struct streams *all, uint32_t guest_port)
{
	uint32_t place = STREAMS_FIRST_CALL;

	while (place < STREAMS_PLACES && all->places[place])
		place++;

	struct stream *s = place < STREAMS_PLACES ? fill_place(all, place, CALL_WINDOW_MIN) : NULL;

	if (s) {
		s->host_port = EGRESS_PORT;
		s->guest_port = guest_port;
		s->window_to_guest_min = CALL_WINDOW_TO_GUEST_MIN;
		s->phase = STREAM_CALLED;
	}
	return s;
}

void streams_note(struct streams *all, uint32_t port, uint32_t events)
{
	struct stream *s = streams_find(all, port);

	if (s) {
		holder_note(&s->holder, events);
		streams_settle(all, s);
	}
}

void streams_drop_first(struct streams *all)
{
	if (all->places[0])
		streams_drop(all, &all->first);
}

void streams_renew_first(struct streams *all)
{
	streams_drop_first(all);
	stream_init(&all->first, STREAMS_FIRST_PORT + ++all->uses[0] * PORT_STEP,
		    STREAM_WINDOW_MAX);
	all->first.phase = STREAM_REQUEST_DUE;
	all->places[0] = &all->first;
	list_append(&all->line, &all->first.node);
}

void streams_save(const struct streams *all, struct streams_state *state)
{
	*state = (struct streams_state){ .first_port = all->first.port };
	for (uint32_t i = 0; i < all->reset_count; i++)
		state->resets[state->reset_count++] = all->resets[i];
	for (uint32_t i = 0; i < STREAMS_PLACES; i++) {
		state->uses = MAX(state->uses, all->uses[i]);
		if (i > 0 && all->places[i] && stream_is_live(all->places[i])) {
			assert(state->reset_count < ARRAY_LEN(state->resets));
			state->resets[state->reset_count++] = reset_of(all->places[i]);
		}
	}
}

int streams_restore(struct streams *all, const struct streams_state *state)
{
	if (state->first_port % PORT_STEP)
		return -EBADMSG;
	all->first.port = all->first.host_port = state->first_port;
	for (uint32_t i = 0; i < STREAMS_PLACES; i++)
		all->uses[i] = state->uses;
	for (uint32_t i = 0; i < state->reset_count; i++)
		streams_queue_reset(all, state->resets[i]);
	return 0;
}
