/* A connection's deadlines, which follow from its state, and what happens at each. */
#include "lib/clock.h"
#include "supervisor/gateway/conn/conn_state.h"
#include "supervisor/gateway/limits.h"

void conn_untime_body(struct conn *c)
{
	c->x.untimed = true;
}

/*
 * The end of a stream waits behind its data, so a client that we are not reading can close unseen.
 * Its system answers anything that we send with a reset, which we do see.
 */
static bool needs_probe(const struct conn *c)
{
	return c->state == CONN_EXCHANGE && !conn_can_read(c) && !conn_congested(c) &&
	       !c->x.legacy &&
	       (!c->x.replying ||
		(c->x.by_lines && !c->x.mid_line && c->x.framing == HTTP_BY_CHUNKS));
}

static void probe(struct conn *c)
{
	conn_queue(c, span_text(c->x.replying ? "1\r\n \r\n" : HTTP_CONTINUE));
	conn_flush(c);
}

static uint64_t probe_deadline(const struct conn *c)
{
	return needs_probe(c) ? MAX(c->read_ms, c->sent_ms) + limits.probe_ms : NEVER;
}

static uint64_t trim_deadline(const struct conn *c)
{
	return c->trim_ms ?: NEVER;
}

static void trim(struct conn *c)
{
	c->trim_ms = 0;
	tls_trim(c->tls);
	if (c->in.len == 0)
		buf_done(&c->in);
	if (c->x.handler && c->x.handler->trim)
		c->x.handler->trim(c->x.handler);
}

void conn_note_progress(struct conn *c, uint64_t *last_ms)
{
	*last_ms = conn_now_ms(c);
	if (!c->trim_ms)
		c->trim_ms = *last_ms + limits.trim_ms;
}

/* One that left before our end gets only as long as its bytes can be passed on without a wait. */
static uint64_t hung_up_deadline(const struct conn *c)
{
	/* Without TLS, that is also how it ends its half. */
	if (conn_is_guest(c))
		return MAX(c->read_ms, c->sent_ms) + limits.reader_ms;
	if (c->end_announced)
		return c->read_ms + limits.reader_ms;
	return c->x.paused || c->x.request_done ? 0 : NEVER;
}

static uint64_t state_deadline(const struct conn *c)
{
	if (c->state == CONN_HANDSHAKE)
		return c->since_ms + limits.handshake_ms;
	if (c->x.hung_up)
		return hung_up_deadline(c);
	if (conn_congested(c))
		return c->sent_ms + limits.reader_ms;
	switch (c->state) {
	case CONN_IDLE:
		return MAX(c->since_ms, c->sent_ms) + limits.idle_ms;
	case CONN_HEAD:
		return c->since_ms + limits.head_ms;
	case CONN_EXCHANGE:
		if (c->x.request_done || c->x.request_bad || c->x.untimed)
			return NEVER;
		return MIN(c->since_ms + limits.body_ms, c->read_ms + limits.body_gap_ms);
	default:
		return c->since_ms + limits.linger_ms;
	}
}

uint64_t conn_deadline(const struct conn *c)
{
	return MIN(state_deadline(c), MIN(probe_deadline(c), trim_deadline(c)));
}

static void expire(struct conn *c)
{
	struct problem problem;

	if (conn_congested(c) || c->x.hung_up || c->state == CONN_HANDSHAKE ||
	    c->state >= CONN_CLOSING) {
		conn_enter(c, CONN_BROKEN);
	} else if (c->state == CONN_IDLE) {
		conn_close_gracefully(c);
		conn_flush(c);
	} else if (c->state == CONN_HEAD) {
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT, "the headers took over %u ms",
			    limits.head_ms);
		conn_refuse_request(c, &problem);
	} else {
		problem_set(&problem, PROBLEM_REQUEST_TIMEOUT,
			    "the body paused for over %u ms, or took over %u ms in all",
			    limits.body_gap_ms, limits.body_ms);
		conn_refuse_request(c, &problem);
	}
}

void conn_keep_time(struct conn *c)
{
	if (conn_now_ms(c) >= state_deadline(c))
		expire(c);
	if (conn_now_ms(c) >= probe_deadline(c))
		probe(c);
	if (conn_now_ms(c) >= trim_deadline(c))
		trim(c);
}
