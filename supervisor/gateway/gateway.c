#include "supervisor/gateway/gateway.h"

#include <netinet/tcp.h>

#include "lib/log.h"
#include "lib/msg/core_msg.h"
#include "lib/text/json_bytes.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/conn/identity.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/spread.h"
#include "supervisor/gateway/tally.h"
#include "supervisor/gateway/worker.h"

#define ACCEPT_PAUSE_MS 1000
#define YIELD_MS 5
/* A flood must wait here, where it can be told from clients, and not in the kernel's queue. */
#define ACCEPTS_PER_TURN 32

static struct {
	uv_loop_t loop;
	int core, listener;
	uv_poll_t core_poll, listener_poll;
	uv_timer_t pause;
	struct tls_config *config; /* NULL while nobody can be let in */
} gateway;

/*
 * Accepted sockets inherit these. Keep-alive ends the run of a client whose machine has gone. Without
 * a mark for unsent bytes, each stalled reader would pin megabytes that the gateway's cgroup pays for.
 */
static const struct {
	int level, name, value;
} socket_options[] = {
	{ IPPROTO_TCP, TCP_NODELAY, 1 },   { SOL_SOCKET, SO_KEEPALIVE, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 30 }, { IPPROTO_TCP, TCP_KEEPINTVL, 10 },
	{ IPPROTO_TCP, TCP_KEEPCNT, 3 },   { IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 * KIB },
};

static void on_listener(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
	(void)timer;
	uv_poll_start(&gateway.listener_poll, UV_READABLE, on_listener);
}

static bool accept_one(int status)
{
	struct sockaddr_storage from = { .ss_family = AF_UNSPEC };
	int fd = accept4(gateway.listener, (struct sockaddr *)&from, &(socklen_t){ sizeof(from) },
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0) {
		conn_open(&gateway.loop, fd, &from, route_request);
	} else if (status < 0 || (errno != EAGAIN && errno != ECONNABORTED)) {
		/* The socket stays readable, so trying again at once would spin. */
		log_line("accept a connection: %m");
		uv_poll_stop(&gateway.listener_poll);
		uv_timer_start(&gateway.pause, resume_accepting, ACCEPT_PAUSE_MS, 0);
	}
	return fd >= 0;
}

static void on_yielded(uv_timer_t *timer)
{
	resume_accepting(timer);
	accept_one(0);
}

static void on_listener(uv_poll_t *poll, int status, int events)
{
	(void)events;
	if (status == 0 && spread_should_yield()) {
		uv_poll_stop(poll);
		uv_timer_start(&gateway.pause, on_yielded, YIELD_MS, 0);
	} else {
		for (int i = 1; accept_one(status) && i < ACCEPTS_PER_TURN; i++)
			if (spread_should_yield())
				break;
	}
}

/* A trust that cannot be used may have shut anybody out, so the last one goes too. */
static void take_trust(const struct channel_fds *fds)
{
	struct error err;

	tls_config_free(gateway.config);
	gateway.config = NULL;
	if (identity_load(fds->fd[0], fds->fd[1], &gateway.config, &err) < 0)
		log_line("nobody gets in: %s", err.text);
	conn_trust(gateway.config);
	resume_accepting(&gateway.pause);
}

static void take_link(int fd, uint32_t number)
{
	broker_link_replace(fd, number);
	spread_join(number % GATEWAYS_MAX);
}

static void on_core(uv_poll_t *poll, int status, int events)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct core_msg m;
	int r = channel_receive(gateway.core, core_msg_fields, &m, &fds);

	(void)events;
	if (r == -EPIPE || status < 0)
		uv_stop(poll->loop);
	else if (r == 0 && m.type == CORE_LINK && fds.count == 1)
		take_link(take_fd(&fds.fd[0]), m.link);
	else if (r == 0 && m.type == CORE_TRUST && fds.count == 2)
		take_trust(&fds);
	else if (r == 0 && m.type == CORE_BUDGET)
		memory_set_budget(m.budget_bytes);
	else if (r == 0 && m.type == CORE_PING)
		channel_send(gateway.core, core_msg_fields, &m, NULL);
	else if (r != -EAGAIN)
		log_line("core sent a message that is not for the gateway");
}

int gateway_init(int core, int listener, struct error *err)
{
	int r = json_seed(err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < ARRAY_LEN(socket_options); i++)
		if (setsockopt(listener, socket_options[i].level, socket_options[i].name,
			       &socket_options[i].value, sizeof(int)) < 0)
			return fail(err, -errno, "set up the listening socket: %m");

	r = uv_loop_init(&gateway.loop);
	if (r == 0)
		r = uv_poll_init(&gateway.loop, &gateway.core_poll, core);
	if (r == 0)
		r = uv_poll_init(&gateway.loop, &gateway.listener_poll, listener);
	if (r < 0)
		return fail(err, r, "set up the event loop: %s", uv_strerror(r));
	gateway.core = core;
	gateway.listener = listener;
	uv_timer_init(&gateway.loop, &gateway.pause);
	conn_init_all(&gateway.loop);
	broker_link_init(&gateway.loop);
	tally_init(&gateway.loop);
	return worker_init(&gateway.loop, err);
}

int gateway_serve(struct error *err)
{
	struct core_msg serving = { .type = CORE_SERVING };
	int r = channel_send(gateway.core, core_msg_fields, &serving, NULL);

	if (r < 0)
		return fail(err, r, "write to core: %s", strerror(-r));
	uv_poll_start(&gateway.core_poll, UV_READABLE, on_core);
	uv_run(&gateway.loop, UV_RUN_DEFAULT);

	conn_close_all();
	tls_config_free(gateway.config);
	worker_done();
	broker_link_done();
	tally_done();
	uv_close((uv_handle_t *)&gateway.core_poll, NULL);
	uv_close((uv_handle_t *)&gateway.listener_poll, NULL);
	uv_close((uv_handle_t *)&gateway.pause, NULL);
	uv_run(&gateway.loop, UV_RUN_DEFAULT);
	return 0;
}
