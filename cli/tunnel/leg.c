#include "cli/tunnel/leg.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define IN_BYTES (2 * (size_t)TLS_RECORD_BYTES)
#define OUT_MAX (1 * MIB)
/* A peer that has vanished is noticed after a minute, however long its stream is silent. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_GAP_S 10
#define KEEPALIVE_TRIES 3

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static void linger(int fd, bool reset)
{
	struct linger how = { .l_onoff = reset };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &how, sizeof(how));
}

int leg_new(int fd, struct tls_config *config, const char *host, struct task *task,
	    struct leg **out, struct error *err)
{
	struct leg *leg = malloc(sizeof(*leg));
	struct tls *tls = NULL;
	int r = leg ? 0 : fail(err, -ENOMEM, "out of memory");

	if (leg && config)
		r = tls_new(config, fd, host, &tls, err);
	if (leg && r == 0) {
		*leg = (struct leg){ .task = task,
				     .fd = fd,
				     .tls = tls,
				     .in = BUF_INIT(IN_BYTES),
				     .out = BUF_INIT(OUT_MAX),
				     .readable = true,
				     .writable = true,
				     .shaking = tls != NULL,
				     .read_ms = task_now_ms(),
				     .sent_ms = task_now_ms() };
		r = uv_poll_init(uv_default_loop(), &leg->poll, fd);
		if (r < 0)
			fail(err, r, "cannot watch a socket: %s", uv_strerror(r));
	}
	if (!leg || r < 0) {
		tls_free(tls);
		free(leg);
		close(fd);
		return r;
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_GAP_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_TRIES);
	/* Should this process be killed, its peers hear of that as of any other cut. */
	linger(fd, true);
	list_init(&leg->node);
	*out = leg;
	return 0;
}

static void on_closed(uv_handle_t *handle)
{
	free(container_of(handle, struct leg, poll));
}

void leg_reset(struct leg **leg)
{
	struct leg *gone = *leg;

	if (!gone)
		return;
	*leg = NULL;
	list_remove(&gone->node);
	uv_close((uv_handle_t *)&gone->poll, on_closed);
	tls_free(gone->tls);
	buf_done(&gone->in);
	buf_done(&gone->out);
	close_fd(&gone->fd);
}

void leg_close(struct leg **leg)
{
	if (*leg)
		linger((*leg)->fd, false);
	leg_reset(leg);
}

static void note_error(struct leg *leg, int code, const char *why)
{
	if (!leg->error)
		leg->error = fail(&leg->why, code, "%s", why);
	leg->hung_up = leg->readable = true;
}

void leg_put(struct leg *leg, struct span bytes)
{
	if (leg_unsent(leg) == 0)
		leg->sent_ms = task_now_ms();
	if (!leg->error && buf_put(&leg->out, bytes.data, bytes.len) < 0) {
		note_error(leg, -ENOMEM, "out of memory");
		leg->ended = true;
	}
}

void leg_finish(struct leg *leg)
{
	leg->finishing = true;
}

size_t leg_unsent(const struct leg *leg)
{
	return leg->error ? 0 : leg->out.len + (leg->tls ? tls_unsent(leg->tls) : 0);
}

bool leg_congested(const struct leg *leg)
{
	return leg_unsent(leg) >= TLS_RECORD_BYTES;
}

bool leg_full(const struct leg *leg)
{
	return leg->in.len > IN_BYTES - TLS_RECORD_BYTES;
}

bool leg_cut(const struct leg *leg)
{
	return leg->ended && (leg->tls ? !tls_end_announced(leg->tls) : leg->error != 0);
}

static int send_secret(struct leg *leg, struct error *err)
{
	int r = tls_write(leg->tls, buf_span(&leg->out), err);

	buf_drop(&leg->out, leg->out.len);
	if (leg->finishing && !leg->finished && !leg->shaking) {
		tls_end(leg->tls);
		leg->finished = true;
	}
	return r ?: tls_flush(leg->tls, err);
}

static int send_plain(struct leg *leg, struct error *err)
{
	ssize_t n = leg->out.len > 0 ? send(leg->fd, leg->out.data, leg->out.len, MSG_NOSIGNAL) : 0;

	if (n < 0)
		return errno == EAGAIN ? 0 : fail(err, -errno, "%m");
	buf_drop(&leg->out, n);
	if (leg->finishing && !leg->finished && leg->out.len == 0) {
		shutdown(leg->fd, SHUT_WR);
		leg->finished = true;
	}
	return 0;
}

static bool send_some(struct leg *leg)
{
	struct error err;

	if (leg->error || !leg->writable ||
	    (leg_unsent(leg) == 0 && leg->finished == leg->finishing))
		return false;

	int r = leg->tls ? send_secret(leg, &err) : send_plain(leg, &err);

	if (r < 0)
		note_error(leg, r, err.text);
	leg->writable = leg_unsent(leg) == 0;
	leg->sent_ms = task_now_ms();
	return true;
}

static ssize_t read_once(struct leg *leg, struct error *err)
{
	size_t room = IN_BYTES - leg->in.len;

	if (buf_reserve(&leg->in, room) < 0)
		return fail(err, -ENOMEM, "out of memory");
	if (leg->tls)
		return tls_read(leg->tls, leg->in.data + leg->in.len, room, err);

	ssize_t n = recv(leg->fd, leg->in.data + leg->in.len, room, 0);

	return n < 0 ? fail(err, -errno, "%m") : n;
}

static bool receive_some(struct leg *leg)
{
	struct error err;

	if (leg->ended || leg_full(leg) || !leg->readable)
		return false;

	ssize_t n = leg->shaking ? tls_handshake(leg->tls, &err) : read_once(leg, &err);

	if (n == -EAGAIN) {
		leg->readable = false;
		leg->ended = leg->error != 0;
		return leg->ended;
	}
	if (n < 0)
		note_error(leg, (int)n, err.text);
	if (n == 0 && leg->shaking)
		leg->shaking = false;
	else if (n <= 0)
		leg->ended = true;
	else
		leg->in.len += n;
	leg->read_ms = task_now_ms();
	return true;
}

bool leg_move(struct leg *leg)
{
	if (!leg)
		return false;

	bool sent = send_some(leg);

	return receive_some(leg) || sent;
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	struct leg *leg = container_of(poll, struct leg, poll);

	if (status < 0) {
		socklen_t len = sizeof(int);
		int code = 0;

		/* libuv has stopped watching, and does not say what the socket's error is. */
		leg->events = 0;
		getsockopt(leg->fd, SOL_SOCKET, SO_ERROR, &code, &len);
		note_error(leg, -(code ?: EPIPE), strerror(code ?: EPIPE));
	}
	leg->readable |= (events & (UV_READABLE | UV_DISCONNECT)) != 0;
	leg->writable |= (events & UV_WRITABLE) != 0;
	leg->hung_up |= (events & UV_DISCONNECT) != 0;
	leg->task->run(leg->task);
}

void leg_watch(struct leg *leg)
{
	if (!leg)
		return;

	int events = (leg->hung_up ? 0 : UV_DISCONNECT) |
		     (leg->ended || leg_full(leg) ? 0 : UV_READABLE) |
		     (leg_unsent(leg) > 0 ? UV_WRITABLE : 0);

	if (events != leg->events)
		uv_poll_start(&leg->poll, events, on_ready);
	leg->events = events;
}

void leg_trim(struct leg *leg)
{
	if (leg->in.len == 0)
		buf_done(&leg->in);
	if (leg->out.len == 0)
		buf_done(&leg->out);
	if (leg->tls)
		tls_trim(leg->tls);
}
