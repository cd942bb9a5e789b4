#include "guest/agent/net/call.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <linux/vm_sockets.h>

/* What the guest's kernel holds for a stream that we do not read. */
#define NARROW_BYTES (32 * KIB)
#define WIDE_BYTES (256 * KIB)
/* The kernel's own 2 s are too few for a busy node. */
#define CONNECT_S 60
#define ANSWER_READ_BYTES (4 * KIB)

static struct list waiting = { &waiting, &waiting };
static int open_count;

static int set_window(int fd, uint64_t bytes)
{
	return setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_BUFFER_SIZE, &bytes, sizeof(bytes));
}

static int dial_vsock(void)
{
	struct sockaddr_vm host = { .svm_family = AF_VSOCK,
				    .svm_cid = VMADDR_CID_HOST,
				    .svm_port = EGRESS_PORT };
	cleanup_close int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct timeval patience = { .tv_sec = CONNECT_S };

	if (fd < 0 || set_window(fd, NARROW_BYTES) < 0 ||
	    setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT_OLD, &patience,
		       sizeof(patience)) < 0 ||
	    (connect(fd, (struct sockaddr *)&host, sizeof(host)) < 0 && errno != EINPROGRESS))
		return -errno;
	return take_fd(&fd);
}

int (*call_dial)(void) = dial_vsock;

int call_start(struct call *c, const struct relay_msg *question, call_fn *answered)
{
	*c = (struct call){
		.stream.fd = -1,
		.in = BUF_INIT(2 * RELAY_FRAME_MAX),
		.out = BUF_INIT(RELAY_FRAME_MAX),
		.answered = answered,
	};
	if (relay_put(&c->out, question) < 0) {
		buf_done(&c->out);
		return -ENOMEM;
	}
	list_append(&waiting, &c->node);
	return 0;
}

void call_end(struct call *c)
{
	list_remove(&c->node);
	open_count -= c->stream.fd >= 0;
	watch_close(&c->stream);
	buf_done(&c->in);
	buf_done(&c->out);
}

void call_widen(struct call *c)
{
	set_window(c->stream.fd, WIDE_BYTES);
}

/* The stream's events are kept for whoever takes it over. */
static void on_answered_stream(struct watch *w)
{
	(void)w;
}

static void answer(struct call *c, const struct relay_msg *m)
{
	c->stream.ready = on_answered_stream;
	c->answered(c, m);
}

static void give_up(struct call *c, int code)
{
	bool unsent = c->out.len > 0, ours = code == -ENOMEM || code == -EMFILE || code == -ENFILE;
	struct relay_msg m = { .type = RELAY_FAILED };

	if (ours) {
		snprintf(m.why, sizeof(m.why), "the sandbox cannot call the node: %s",
			 strerror(-code));
	} else if (unsent && c->crowded) {
		m.type = RELAY_DENIED;
		snprintf(m.why, sizeof(m.why),
			 "the sandbox has over %d connections and look-ups at once",
			 EGRESS_CONNECTIONS_MAX);
	} else {
		snprintf(
			m.why, sizeof(m.why), "%s",
			unsent ?
				"the node did not take the call; it takes none while it prepares a sandbox" :
				"the node's egress process ended the call without an answer");
	}
	answer(c, &m);
}

static void on_stream(struct watch *w)
{
	struct call *c = container_of(w, struct call, stream);
	int r = w->writable ? buf_flush(&c->out, w->fd) : 0, len = 0;
	struct relay_msg m;

	/* Egress may have refused and closed without reading the question, so this goes on after an error. */
	while (w->readable && (len = relay_take(buf_span(&c->in), &m)) == 0) {
		int n = buf_read(&c->in, w->fd, ANSWER_READ_BYTES);

		w->readable = n > 0;
		if (n <= 0 && n != -EAGAIN)
			r = n ?: -EPIPE;
	}
	if (len > 0) {
		buf_drop(&c->in, len);
		answer(c, &m);
	} else if (len < 0 || r < 0) {
		give_up(c, len ?: r);
	}
}

void calls_advance(void)
{
	while (open_count < CALLS_MAX && !list_empty(&waiting)) {
		struct call *c = container_of(waiting.next, struct call, node);
		int r = call_dial();

		list_remove(&c->node);
		c->crowded = open_count >= EGRESS_CONNECTIONS_MAX;
		if (r >= 0) {
			open_count++;
			r = watch_stream(&c->stream, r, on_stream);
		}
		if (r < 0)
			give_up(c, r);
	}
}
