#include "tests/gateway/exchange.h"

#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/text/json_bytes.h"
#include "supervisor/gateway/call/broker_link.h"
#include "supervisor/gateway/limits.h"
#include "supervisor/gateway/routes.h"
#include "supervisor/gateway/tally.h"
#include "supervisor/gateway/worker.h"
#include "tests/support/faults.h"

#define QUIET_TURNS 3
#define REQUEST_MAX (32 * KIB)

static uv_loop_t loop;

struct parts {
	int client, broker, agent, lease;
	struct span agent_says;
	struct buf *reply;
};

static void start_once(void)
{
	static bool started;
	struct error err;

	if (started)
		return;
	started = true;
	signal(SIGPIPE, SIG_IGN);
	assert(json_seed(&err) == 0 && uv_loop_init(&loop) == 0 && worker_init(&loop, &err) == 0);
	broker_link_init(&loop);
	tally_init(&loop);
}

static int make_pair(int type, int *ours)
{
	int ends[2];

	assert(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
	close_fd(ours);
	*ours = ends[0];
	return ends[1];
}

static void answer(struct parts *p, const struct broker_msg *ask)
{
	static struct broker_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };
	bool lends_volume = ask->type == BROKER_ASK_STORAGE &&
			    ask->storage.action >= STORAGE_READ &&
			    ask->storage.action <= STORAGE_PUSH;

	if (ask->type == BROKER_ASK_RUN || lends_volume) {
		m = (struct broker_msg){ BROKER_GRANT, .grant = { "dev1", "tiny", START_WARM, 0 } };
		fds.fd[fds.count++] = make_pair(SOCK_STREAM, &p->agent);
		fds.fd[fds.count++] = make_pair(SOCK_STREAM, &p->lease);
	} else if (ask->type == BROKER_ASK_USE || ask->type == BROKER_ASK_CREATE ||
		   ask->type == BROKER_ASK_KEEP) {
		m = (struct broker_msg){
			BROKER_SANDBOX, .sandbox = { .id = "dev1", .template = "tiny", .cpus = 1 }
		};
		if (ask->type != BROKER_ASK_KEEP)
			fds.fd[fds.count++] = make_pair(SOCK_STREAM, &p->agent);
	} else {
		m = (struct broker_msg){ BROKER_REFUSAL,
					 .refusal = { REFUSED_FORBIDDEN, 0, "no" } };
	}
	m.id = ask->id;
	channel_send(p->broker, broker_msg_fields, &m, &fds);
}

/* Returns whether anything moved. */
static bool turn(struct parts *p)
{
	static struct broker_msg ask;
	static char heard[64 * KIB];
	cleanup_fds struct channel_fds fds = { .count = 0 };
	bool moved = false;

	uv_run(&loop, UV_RUN_NOWAIT);
	if (channel_receive(p->broker, broker_msg_fields, &ask, &fds) == 0) {
		if (ask.type != BROKER_OUTCOME && ask.type != BROKER_TALLY &&
		    ask.type != BROKER_CANCEL)
			answer(p, &ask);
		moved = true;
	}
	if (p->agent >= 0 && read(p->agent, heard, sizeof(heard)) > 0) {
		if (p->agent_says.len > 0)
			send(p->agent, p->agent_says.data, p->agent_says.len, 0);
		p->agent_says.len = 0;
		moved = true;
	}
	return (p->client >= 0 && buf_read(p->reply, p->client, sizeof(heard)) > 0) || moved;
}

static void settle(struct parts *p)
{
	for (int quiet = 0; quiet < QUIET_TURNS;)
		quiet = turn(p) ? 0 : quiet + 1;
}

static void send_request(int client, const struct exchange *e)
{
	static char text[REQUEST_MAX];
	const char *body = e->body ?: "";
	int len = snprintf(text, sizeof(text), "%s HTTP/1.1\r\n%sContent-Length: %zu\r\n\r\n%s",
			   e->target, e->headers ?: "", strlen(body), body);

	assert(len < (int)sizeof(text));
	for (char *c = text + len - strlen(body); (c = strchr(c, '\''));)
		*c = '"';
	assert(write(client, text, len) == len);
}

int exchange_play(const struct exchange *e, struct span agent_says, bool faults, struct buf *reply)
{
	static const struct peer guest = { .tenant = "acme", .guest = "dev0" };
	struct parts p = { -1, -1, -1, -1, agent_says, reply };
	int status = 0;

	start_once();
	conn_init_all(&loop);
	broker_link_replace(make_pair(SOCK_SEQPACKET, &p.broker), 0);

	int accepted = make_pair(SOCK_STREAM, &p.client);

	send_request(p.client, e);
	if (faults)
		faults_begin();
	conn_open_guest(&loop, accepted, &guest, route_request);
	settle(&p);
	close_fd(&p.agent);
	settle(&p);
	close_fd(&p.client);
	settle(&p);
	if (faults)
		faults_end();

	/* A client that has left is noticed only by a timer, while it is not being read. */
	conn_close_all();
	close_fd(&p.broker);
	settle(&p);
	close_fd(&p.agent);
	close_fd(&p.lease);
	assert(memory_held() == 0 && streams_open == 0);
	assert(buf_put(reply, "", 1) == 0);
	reply->len--;
	assert(reply->len == 0 || sscanf((char *)reply->data, "HTTP/1.1 %d", &status) == 1);
	return status;
}
