#include "guest/agent/errand.h"

#include <fcntl.h>

#include "guest/agent/file/files.h"
#include "guest/agent/port.h"
#include "guest/agent/report.h"
#include "guest/agent/usage.h"
#include "guest/agent/volume/contents.h"

struct thread {
	struct errand errand;
	errand_fn *serve;
};

static errand_fn *const servers[AGENT_MSG_TYPES] = {
	[AGENT_FILES] = files_serve,
	[AGENT_PORT_MSG] = port_serve,
	[AGENT_REPORT] = report_serve,
	[AGENT_VOLUME] = contents_serve,
};

errand_fn *errand_for(enum agent_msg_type type)
{
	return servers[type];
}

int errand_receive(struct errand *e, struct agent_msg *m, struct error *err)
{
	int len;

	while ((len = agent_take(buf_span(&e->in), m)) == 0)
		if (buf_read(&e->in, e->fd, AGENT_DATA_MAX + KIB) <= 0)
			return fail(err, -EPIPE, "the host has closed the connection");
	if (len < 0)
		return fail(err, len, "the agent got a bad frame");
	buf_drop(&e->in, len);
	return 0;
}

int errand_flush(struct errand *e, struct error *err)
{
	int r = 0;

	while (r == 0 && e->out.len > 0)
		r = buf_flush(&e->out, e->fd);
	return r < 0 ? fail(err, -EPIPE, "the host has closed the connection") : 0;
}

static int serve_request(struct thread *t, struct error *err)
{
	cleanup_buf struct buf request = BUF_INIT(AGENT_FAMILY_MAX);
	struct agent_msg m;
	int r = errand_receive(&t->errand, &m, err);

	if (r < 0)
		return r;
	if (buf_put(&request, m.data.data, m.data.len) < 0)
		return fail(err, -ENOMEM, "the agent is out of memory");
	return t->serve(&t->errand, buf_span(&request), err);
}

static void *run(void *argument)
{
	cleanup_free struct thread *t = argument;
	struct errand *e = &t->errand;
	struct error err;
	int r = serve_request(t, &err);

	if (r < 0)
		agent_put_failure(&e->out, r, &err);
	errand_flush(e, &err);
	close_fd(&e->fd);
	buf_done(&e->in);
	buf_done(&e->out);
	free((void *)e->context.charter);
	usage_release();
	return NULL;
}

int errand_thread(pthread_t *thread, void *(*fn)(void *), void *arg)
{
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, ERRAND_STACK_BYTES);

	int r = pthread_create(thread, &attributes, fn, arg);

	pthread_attr_destroy(&attributes);
	return -r;
}

int errand_start(errand_fn *serve, int *fd, struct buf *in, struct context *context,
		 struct error *err)
{
	struct thread *t = malloc(sizeof(*t));
	pthread_t thread;

	if (!t)
		return fail(err, -ENOMEM, "the agent is out of memory");
	*t = (struct thread){
		.errand = { .fd = *fd,
			    .in = *in,
			    .out = BUF_INIT(AGENT_FRAME_MAX),
			    .context = *context },
		.serve = serve,
	};
	t->errand.context.env = BUF_INIT(0);
	fcntl(*fd, F_SETFL, 0);
	usage_hold();

	int r = errand_thread(&thread, run, t);

	if (r < 0) {
		usage_release();
		fcntl(*fd, F_SETFL, O_NONBLOCK);
		free(t);
		return fail(err, r, "start a thread: %s", strerror(-r));
	}
	pthread_detach(thread);
	context->charter = NULL;
	*fd = -1;
	*in = BUF_INIT(in->max);
	return 0;
}
