#include "guest/agent/net/dns_server.h"

#include "guest/agent/listeners.h"
#include "guest/agent/net/look_up.h"
#include "guest/agent/refusals.h"

#define QUERIES_PER_TURN 64
#define LENGTH_BYTES 2

struct datagram {
	struct asker asker;
	int fd;
	union socket_address peer;
};

/* It has one question at a time, and reads the next when the reply has left. */
struct stream {
	struct list node;
	struct watch watch;
	struct asker asker;
	struct buf in, out;
	bool asking, broken;
};

static int datagram_count, stream_count;
/* The one that asked last is last. */
static struct list streams = { &streams, &streams };

static void send_datagram(const struct datagram *d, struct span reply)
{
	if (reply.len > 0)
		sendto(d->fd, reply.data, reply.len, 0, &d->peer.any, sizeof(d->peer));
}

static void on_datagram_reply(struct asker *a, struct span reply)
{
	cleanup_free struct datagram *d = container_of(a, struct datagram, asker);

	send_datagram(d, reply);
	datagram_count--;
}

static void turn_away(struct datagram *d, struct span query)
{
	cleanup_buf struct buf reply = BUF_INIT(NS_PACKETSZ);
	struct dns_question *q = &d->asker.question;
	struct error why;

	if (dns_parse(query, q) != ns_r_noerror)
		return;
	fail(&why, 0, "the sandbox has %d look-ups waiting", datagram_count);
	refusals_note(&(struct denial){ q->name, why.text, 0, 1, false });
	if (dns_put_reply(&reply, q, ns_r_servfail, span_text("")) == 0)
		send_datagram(d, buf_span(&reply));
}

void dns_serve_datagrams(struct watch *w)
{
	for (int i = 0; i < QUERIES_PER_TURN; i++) {
		/* We offer no EDNS, so nothing after the question matters, and long replies take TCP. */
		struct datagram got = { { .reply_max = NS_PACKETSZ, .replied = on_datagram_reply },
					.fd = w->fd };
		socklen_t len = sizeof(got.peer);
		uint8_t query[NS_PACKETSZ];
		ssize_t n = recvfrom(w->fd, query, sizeof(query), 0, &got.peer.any, &len);

		if (n < 0)
			return;

		struct datagram *d = datagram_count < DNS_WAITING_MAX ? malloc(sizeof(*d)) : NULL;

		if (!d) {
			turn_away(&got, span_of(query, n));
			continue;
		}
		*d = got;
		datagram_count++;
		look_up(&d->asker, span_of(query, n));
	}
}

static void stream_free(struct stream *s)
{
	list_remove(&s->node);
	list_remove(&s->asker.node);
	watch_close(&s->watch);
	buf_done(&s->in);
	buf_done(&s->out);
	free(s);
	stream_count--;
}

static void on_stream_reply(struct asker *a, struct span reply)
{
	struct stream *s = container_of(a, struct stream, asker);

	s->asking = false;
	s->broken = reply.len == 0 ||
		    buf_put(&s->out, &(uint16_t){ htons(reply.len) }, LENGTH_BYTES) < 0 ||
		    buf_put(&s->out, reply.data, reply.len) < 0;
	watch_again(&s->watch);
}

/* Returns 1 if it has asked, -EAGAIN, or another error when the stream is over. */
static int take_query(struct stream *s)
{
	for (;;) {
		struct cursor c = cursor_of(buf_span(&s->in));
		struct span length, query;

		if (cursor_take(&c, LENGTH_BYTES, &length) == 0 &&
		    cursor_take(&c, be16_at(length.data), &query) == 0) {
			buf_drop(&s->in, length.len + query.len);
			list_remove(&s->node);
			list_append(&streams, &s->node);
			s->asking = true;
			look_up(&s->asker, query);
			return 1;
		}

		int n = buf_read(&s->in, s->watch.fd, NS_PACKETSZ);

		if (n <= 0)
			return n ?: -EPIPE;
	}
}

static void on_stream(struct watch *w)
{
	struct stream *s = container_of(w, struct stream, watch);
	int r = s->broken || w->failed ? -EPIPE : buf_flush(&s->out, w->fd);

	if (r == 0 && !s->asking && s->out.len == 0)
		r = take_query(s);
	if (r < 0 && r != -EAGAIN)
		stream_free(s);
}

void dns_serve_stream(int fd)
{
	struct stream *s = malloc(sizeof(*s));

	if (!s) {
		close(fd);
		return;
	}
	if (stream_count == DNS_STREAMS_MAX)
		stream_free(container_of(streams.next, struct stream, node));
	*s = (struct stream){
		.asker = { .reply_max = DNS_MESSAGE_MAX, .replied = on_stream_reply },
		/* Ample for a question, with whatever options. */
		.in = BUF_INIT(4 * KIB),
		.out = BUF_INIT(LENGTH_BYTES + DNS_MESSAGE_MAX),
	};
	list_init(&s->asker.node);
	list_append(&streams, &s->node);
	stream_count++;
	if (watch_stream(&s->watch, fd, on_stream) < 0)
		stream_free(s);
}
