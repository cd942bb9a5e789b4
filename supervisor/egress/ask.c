#include "supervisor/egress/ask.h"

#include <sys/random.h>

#include "supervisor/egress/address.h"
#include "supervisor/egress/egress.h"

#define LENGTH_BYTES 2
#define DATAGRAMS_PER_TURN 8

/* A dead resolver costs one wait and not many. It is tried again, as it may know names of its own. */
static uint32_t detour_resolver;
static uint64_t detour_until_ms;

void ask_init(struct ask *a, const char *name, uint16_t type, struct task *task)
{
	*a = (struct ask){
		.result = -EINPROGRESS,
		.reply = BUF_INIT(DNS_REPLY_MAX),
		.name = name,
		.query.type = type,
		.task = task,
		.socket = WATCH_INIT,
		.first_resolver = loop_now_ms() < detour_until_ms ? detour_resolver : 0,
		.stream = BUF_INIT(LENGTH_BYTES + DNS_REPLY_MAX),
	};
}

static void hang_up(struct ask *a)
{
	watch_stop(&a->socket);
	buf_done(&a->stream);
}

void ask_done(struct ask *a)
{
	hang_up(a);
	buf_done(&a->reply);
}

/* Each try has a new id, and a new socket, to which the kernel gives a random port. */
static int call(struct ask *a, bool over_tcp, uint64_t wait_ms)
{
	uint16_t id;

	hang_up(a);
	if (getrandom(&id, sizeof(id), 0) < 0)
		return -errno;
	a->query = dns_query(a->name, a->query.type, id);
	a->over_tcp = over_tcp;
	a->sent = false;
	a->deadline_ms = loop_now_ms() + wait_ms;

	int fd = address_connect(&a->resolver, egress.setup.resolver_port,
				 over_tcp ? SOCK_STREAM : SOCK_DGRAM, DNS_REPLY_MAX);

	return fd < 0 ? fd : watch_start(&a->socket, fd, a->task);
}

static int send_query(struct ask *a)
{
	uint8_t length[LENGTH_BYTES] = { a->query.len >> 8, a->query.len & 0xff };
	struct iovec parts[] = {
		{ length, a->over_tcp ? LENGTH_BYTES : 0 },
		{ a->query.bytes, a->query.len },
	};
	int n = watch_write(&a->socket, parts, ARRAY_LEN(parts), 0);

	a->sent = n == (int)(parts[0].iov_len + parts[1].iov_len);
	return n < 0 ? n : a->sent ? 0 : -ENOBUFS;
}

static int take_reply(struct ask *a, struct span reply)
{
	int r = dns_read(&a->query, reply, &a->answer);

	if (r < 0 || dns_is_address_type(a->query.type))
		return r;
	return dns_put_relayed(&a->query, reply, &a->reply);
}

static int hear_datagrams(struct ask *a)
{
	uint8_t bytes[4 * KIB];

	for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
		ssize_t n = recv(a->socket.fd, bytes, sizeof(bytes), MSG_DONTWAIT);
		int r = n < 0 ? -errno : take_reply(a, span_of(bytes, n));

		if (r != -ESRCH)
			return r;
	}
	task_wake(a->task);
	return -EAGAIN;
}

static int hear_stream(struct ask *a)
{
	struct buf *in = &a->stream;

	for (;;) {
		size_t whole = LENGTH_BYTES;

		if (in->len >= LENGTH_BYTES)
			whole += be16_at(in->data);
		if (in->len == whole)
			return take_reply(a,
					  span_of(in->data + LENGTH_BYTES, whole - LENGTH_BYTES));

		int n = buf_reserve(in, whole - in->len);

		if (n == 0)
			n = watch_read(&a->socket, in->data + in->len, whole - in->len);
		if (n <= 0)
			return n < 0 ? n : -ECONNRESET;
		in->len += n;
	}
}

/* Returns -EAGAIN while this try lasts. */
static int converse(struct ask *a)
{
	int r = a->sent ? 0 : send_query(a);

	if (r == 0)
		r = !a->socket.readable ? -EAGAIN :
		    a->over_tcp		? hear_stream(a) :
					  hear_datagrams(a);
	if (r == -EMSGSIZE && !a->over_tcp)
		r = call(a, true, ASK_SECOND_WAIT_MS) ?: -EAGAIN;
	return r == -EAGAIN && task_reached(a->task, a->deadline_ms) ? -ETIMEDOUT : r;
}

int ask_advance(struct ask *a)
{
	uint32_t count = egress.order->resolver_count;

	if (a->result != -EINPROGRESS)
		return a->result;

	int r = a->tries > 0 ? converse(a) : -EDESTADDRREQ;

	while (r != -EAGAIN && r != 0 && r != -ENOENT && a->tries < 2 * count) {
		a->resolver = egress.order->resolvers[(a->first_resolver + a->tries) % count];
		r = call(a, false, a->tries++ < count ? ASK_FIRST_WAIT_MS : ASK_SECOND_WAIT_MS);
		if (r == 0)
			r = converse(a);
	}
	if (r == -EAGAIN)
		return -EINPROGRESS;
	if ((r == 0 || r == -ENOENT) && count > 0 && a->tries > 1) {
		detour_resolver = (a->first_resolver + a->tries - 1) % count;
		detour_until_ms = loop_now_ms() + ASK_DETOUR_MS;
	}
	hang_up(a);
	return a->result = r;
}
