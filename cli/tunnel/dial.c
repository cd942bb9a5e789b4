#include "cli/tunnel/dial.h"

#include "cli/api/reply.h"
#include "cli/tunnel/limits.h"
#include "cli/tunnel/message.h"
#include "lib/sandbox.h"

/*
 * A node that does not know this header would give strangers all of the certificate's authority, so
 * each connection starts by seeing it refuse one. That is also where TLS 1.3 first tells a client
 * that its certificate is not welcome.
 */
#define GREETING "GET /v1/node HTTP/1.1\r\nHost: kiln\r\n" CALLER_HEADER ": anonymous\r\n\r\n"
#define GREETING_CODE "bad_token"
#define CHECK_NODE "check %s and that the node is up"

struct dial {
	struct task task;
	uv_getaddrinfo_t lookup;
	const struct endpoint *endpoint;
	const struct tunnel_credential *credential;
	dial_fn *done;
	void *context;
	struct addrinfo *addresses, *next;
	struct leg *leg;
	uint64_t end_ms;
	bool greeted;
	struct message reply;
	struct error why;
};

static const char *origin(const struct dial *d)
{
	return d->endpoint->url_from ?: "KILN_URL";
}

static void finish(struct dial *d, bool made)
{
	if (!made)
		leg_reset(&d->leg);
	uv_freeaddrinfo(d->addresses);
	message_done(&d->reply);
	task_free(&d->task, d);
	d->done(d->context, d->leg, &d->why);
}

static int connect_to(struct dial *d, const struct addrinfo *address)
{
	cleanup_close int fd = socket(address->ai_family,
				      SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
		return fail(&d->why, -errno, "cannot connect to %s: %m; " CHECK_NODE,
			    d->endpoint->url, origin(d));

	int r = leg_new(take_fd(&fd), d->credential->config, d->endpoint->host, &d->task, &d->leg,
			&d->why);

	if (r == 0)
		d->leg->generation = d->credential->generation;
	return r;
}

static void try_next(struct dial *d)
{
	leg_reset(&d->leg);
	for (; d->next && !d->leg; d->next = d->next->ai_next)
		connect_to(d, d->next);
	if (!d->leg) {
		finish(d, false);
		return;
	}
	d->end_ms = task_now_ms() + tunnel_limits.dial_ms;
	task_due(&d->task, 0);
}

static int explain_end(struct dial *d)
{
	const struct endpoint *to = d->endpoint;
	const struct leg *leg = d->leg;

	if (leg->error == -EACCES && leg->shaking)
		return fail(&d->why, -EKEYREJECTED,
			    "cannot trust %s: %s; %s must be the node's CA, and %s a name in "
			    "its certificate",
			    to->url, leg->why.text, to->ca, to->via ? to->host : "KILN_URL");
	if (leg->error == -EACCES)
		return fail(&d->why, -EKEYREJECTED,
			    "%s: %s; replace %s with a current one from the node's CA (`kiln pki "
			    "renew`)",
			    to->url, leg->why.text, to->cert);
	return fail(&d->why, -ECONNRESET, "cannot connect to %s: %s; " CHECK_NODE, to->url,
		    leg->error ? leg->why.text : "it closed the connection", origin(d));
}

static int judge_greeting(struct dial *d)
{
	const struct message *reply = &d->reply;
	cleanup_json json_t *body = json_loadb((const char *)reply->body.data, reply->body.len, 0,
					       NULL);

	if (reply->status == HTTP_STATUS_UNAUTHORIZED && reply->keep_alive &&
	    strcmp(json_text(body, "error_code"), GREETING_CODE) == 0)
		return 0;
	if (json_text(body, "message")[0])
		return fail(&d->why, -EPROTO, "%s refuses the tunnel: %s", d->endpoint->url,
			    json_text(body, "message"));
	return fail(&d->why, -EPROTO,
		    "%s does not keep a tunnel's callers apart; update the node to this release",
		    d->endpoint->url);
}

static void greet_when_due(struct dial *d)
{
	if (d->leg->shaking || d->greeted)
		return;
	d->greeted = true;
	d->next = NULL;
	d->end_ms = task_now_ms() + tunnel_limits.dial_ms;
	leg_put(d->leg, span_text(GREETING));
}

/* 0 once the connection is fit for use, -EAGAIN, or a failure. */
static int advance(struct dial *d)
{
	struct leg *leg = d->leg;

	/* A plain leg has no handshake to move first. */
	greet_when_due(d);
	while (!d->reply.complete && leg_move(leg)) {
		greet_when_due(d);
		if (message_parse(&d->reply, &leg->in, &d->why) < 0)
			return fail(&d->why, -EPROTO, "%s does not speak HTTP: %s",
				    d->endpoint->url, d->why.text);
	}
	if (d->reply.complete && judge_greeting(d) < 0)
		return -EPROTO;
	if (d->reply.complete && !leg->hung_up && !leg->ended && leg->in.len == 0)
		return 0;
	if (d->reply.complete || leg->ended)
		return explain_end(d);
	if (task_now_ms() < d->end_ms)
		return -EAGAIN;
	return fail(&d->why, -ETIMEDOUT, "%s did not answer within %u s; " CHECK_NODE,
		    d->endpoint->url, tunnel_limits.dial_ms / 1000, origin(d));
}

static void run(struct task *task)
{
	struct dial *d = container_of(task, struct dial, task);
	int r = advance(d);

	if (r == -EAGAIN) {
		leg_watch(d->leg);
		task_due(task, d->end_ms);
	} else if (r == 0 || r == -EKEYREJECTED) {
		finish(d, r == 0);
	} else {
		try_next(d);
	}
}

static void on_found(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses)
{
	struct dial *d = container_of(lookup, struct dial, lookup);

	if (status < 0)
		fail(&d->why, status, "cannot find the host %s: %s; check %s",
		     d->endpoint->via ?: d->endpoint->host, uv_strerror(status), origin(d));
	d->addresses = d->next = addresses;
	try_next(d);
}

int dial_start(const struct endpoint *endpoint, const struct tunnel_credential *credential,
	       dial_fn *done, void *context)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct dial *d = malloc(sizeof(*d));

	if (!d)
		return -ENOMEM;
	*d = (struct dial){
		.endpoint = endpoint, .credential = credential, .done = done, .context = context
	};
	if (uv_getaddrinfo(uv_default_loop(), &d->lookup, on_found, endpoint->via ?: endpoint->host,
			   endpoint->port, &hints) < 0) {
		free(d);
		return -ENOMEM;
	}
	message_init(&d->reply, HTTP_RESPONSE);
	task_init(&d->task, run);
	return 0;
}
