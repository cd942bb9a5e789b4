#include "supervisor/egress/route.h"

#include "supervisor/egress/egress.h"

#define GREETING_PIECE_BYTES (4 * KIB)
#define GREETING_ROUNDS_PER_TURN 8

void route_init(struct route *r, struct passage *passage, struct server *server,
		const struct addresses *addresses, int receive_bytes, struct task *task)
{
	*r = (struct route){
		.passage = passage,
		.server = server,
		.task = task,
		.receive_bytes = receive_bytes,
		.addresses = *addresses,
		.proxy_serial = egress.proxy_serial,
	};
}

void route_done(struct route *r)
{
	dial_done(&r->dial);
	lookup_done(&r->proxy_lookup);
}

static bool proxy_has_changed(const struct route *r, struct error *why)
{
	return r->proxy_serial != egress.proxy_serial && fail(why, true, "it has another proxy");
}

bool route_is_allowed(struct route *r, struct error *why)
{
	return dial_may_reach(&r->passage->target, why) && !proxy_has_changed(r, why) &&
	       (!r->proxy.port || dial_may_proxy(&r->proxy, why));
}

static int find_proxy(struct route *r, struct error *why)
{
	const struct egress_proxy *proxy = &egress.order->proxy;
	struct addresses *found = &r->proxy_lookup.addresses;

	r->proxy.port = proxy->port;
	r->phase = ROUTE_FINDING_PROXY;
	if (proxy->port && ip_parse(proxy->host, &found->all[0]) == 0) {
		found->all[0] = ip_unmapped(&found->all[0]);
		found->count = 1;
		return 0;
	}
	if (!proxy->port || host_name_parse(span_text(proxy->host), r->proxy.name, why) < 0)
		return fail(why, -EACCES, "the sandbox's proxy has no valid host and port");
	if (!dial_may_proxy(&r->proxy, why))
		return -EACCES;
	lookup_start(&r->proxy_lookup, r->proxy.name, ns_t_a, r->task);
	return 0;
}

static int start(struct route *r, struct error *why)
{
	struct target *target = &r->passage->target;

	if (!egress.order->proxy.host[0]) {
		dial_init(&r->dial, target, &r->addresses, dial_may_reach, r->receive_bytes,
			  r->task);
		r->phase = ROUTE_DIALLING;
		return 0;
	}
	if (!dial_pick(&r->addresses, &r->next, dial_may_reach, target, why))
		return -EACCES;
	return find_proxy(r, why);
}

static int dial_proxy(struct route *r, struct error *why)
{
	const struct lookup *l = &r->proxy_lookup;

	if (l->result == -EINPROGRESS)
		return l->result;
	if (l->result < 0 || l->addresses.count == 0)
		return fail(why, l->result == -EACCES ? -EACCES : -EIO, "find the proxy: %s",
			    l->result ? l->why.text : "its name has no address");
	dial_init(&r->dial, &r->proxy, &l->addresses, dial_may_proxy, r->receive_bytes, r->task);
	r->phase = ROUTE_DIALLING;
	return 0;
}

static int start_greeting(struct route *r, struct error *why)
{
	const struct egress_proxy *proxy = &egress.order->proxy;
	bool own_ca = proxy->ca.len > 0;

	r->proxy = r->dial.target;
	r->phase = ROUTE_GREETING;
	r->step = SOCKS_START;
	r->deadline_ms = loop_now_ms() + DIAL_WAIT_MS;
	if (!proxy->tls)
		return 0;

	struct ip_text address = ip_text(&r->proxy.address);
	const char *host = r->proxy.name[0] ? r->proxy.name : address.text;

	if (veil_for_server(own_ca ? proxy->ca : egress.order->ca, own_ca,
			    proxy->server_name[0] ? proxy->server_name : host, &r->server->veil,
			    why) < 0)
		return fail(why, -EIO, "connect to the proxy: %s", why->text);
	return 0;
}

static int await_socket(struct route *r, struct error *why)
{
	int fd = dial_advance(&r->dial, why);

	if (fd == -EIO && r->proxy.port)
		return fail(why, fd, "connect to the proxy: %s", why->text);
	if (fd < 0)
		return fd;

	int result = server_start(r->server, fd, &r->passage->server, r->task);

	if (result < 0)
		return fail(why, -EIO, "set the socket up: %s", strerror(-result));
	if (r->proxy.port)
		return start_greeting(r, why);
	r->passage->target = r->dial.target;
	return 0;
}

static int greet_once(struct route *r, bool *moved, struct error *why)
{
	struct server *s = r->server;

	*moved = server_read(s, GREETING_PIECE_BYTES);

	int unveiled = server_unveil(s, why);

	if (unveiled < 0)
		return fail(why, -EIO, "connect to the proxy: %s", why->text);

	enum socks_step before = r->step;
	int result = socks_advance(&r->step, &egress.order->proxy, &r->passage->target, s->plain,
				   why);

	*moved |= server_write(s, SIZE_MAX) > 0 || unveiled || r->step != before;
	if (result == -EAGAIN && s->reset && !*moved)
		return fail(why, -EIO, "the proxy reset the connection");
	return result;
}

static int greet(struct route *r, struct error *why)
{
	int result = -EAGAIN;
	bool moved = true;
	struct error unused;

	for (int i = 0; i < GREETING_ROUNDS_PER_TURN && moved && result == -EAGAIN; i++)
		result = greet_once(r, &moved, why);
	if (result == -EHOSTUNREACH &&
	    dial_pick(&r->addresses, &r->next, dial_may_reach, &r->passage->target, &unused)) {
		server_close(r->server, true);
		side_done(&r->passage->server);
		r->passage->server = SIDE_INIT;
		r->phase = ROUTE_FINDING_PROXY;
		moved = true;
	} else if (result != -EAGAIN) {
		return result;
	} else if (task_reached(r->task, r->deadline_ms)) {
		return fail(why, -EIO, "the proxy did not connect in %d s", DIAL_WAIT_MS / 1000);
	}
	if (moved)
		task_wake(r->task);
	return -EINPROGRESS;
}

int route_advance(struct route *r, struct error *why)
{
	int result = 0;

	/* One proxy's password must never go to another. */
	if (proxy_has_changed(r, why))
		return fail(why, -EACCES, "the sandbox's proxy changed while it was connecting");
	if (r->phase == ROUTE_START)
		result = start(r, why);
	if (result == 0 && r->phase == ROUTE_FINDING_PROXY)
		result = dial_proxy(r, why);
	if (result == 0 && r->phase == ROUTE_DIALLING)
		result = await_socket(r, why);
	if (result == 0 && r->phase == ROUTE_GREETING)
		result = greet(r, why);
	return result;
}
