#include "guest/agent/net/connections.h"

#include <stdio.h>

#include "guest/agent/net/relay.h"
#include "guest/agent/net/stand_in.h"
#include "guest/agent/refusals.h"

struct connection {
	struct list node; /* in opening, until it has its socket */
	struct syn syn;
	uint32_t id; /* of the SYN that is held */
	bool passed;
	struct deadline
		deadline; /* for the socket, which never comes if the program has given up */
	struct relay relay;
};

static struct list opening = { &opening, &opening };
static int count;

void (*connections_decide)(uint32_t id, enum verdict verdict) = syn_queue_decide;

static void connection_free(struct connection *c)
{
	list_remove(&c->node);
	deadline_stop(&c->deadline);
	call_end(&c->relay.call);
	free(c);
	count--;
}

static void on_abandoned(struct deadline *d)
{
	connection_free(container_of(d, struct connection, deadline));
}

static void on_ended(struct relay *r)
{
	connection_free(container_of(r, struct connection, relay));
}

static void pass(struct connection *c, uint32_t id)
{
	c->passed = true;
	deadline_start(&c->deadline, on_abandoned);
	connections_decide(id, VERDICT_PASS);
}

static void on_answer(struct call *call, const struct relay_msg *m)
{
	struct connection *c = container_of(call, struct connection, relay.call);
	struct denial what = { c->relay.host, m->why, c->relay.port, 1, m->type != RELAY_DENIED };

	if (m->type == RELAY_CONNECTED) {
		pass(c, c->id);
		return;
	}
	if (m->type != RELAY_DENIED && m->type != RELAY_FAILED)
		what.reason = "the node's egress process gave an answer out of turn";
	refusals_note(&what);
	connections_decide(c->id, VERDICT_REFUSE);
	connection_free(c);
}

static struct connection *find(const struct syn *syn)
{
	list_for_each(struct connection, c, &opening)
		if (endpoint_equal(&c->syn.from, &syn->from) &&
		    endpoint_equal(&c->syn.to, &syn->to))
			return c;
	return NULL;
}

static int ask(uint32_t id, const struct syn *syn, const struct relay_msg *question)
{
	struct connection *c = calloc(1, sizeof(*c));

	if (!c || call_start(&c->relay.call, question, on_answer) < 0) {
		free(c);
		return -ENOMEM;
	}
	c->syn = *syn;
	c->id = id;
	memcpy(c->relay.host, question->open.host, sizeof(c->relay.host));
	c->relay.port = question->open.port;
	list_append(&opening, &c->node);
	count++;
	return 0;
}

static void begin(uint32_t id, const struct syn *syn)
{
	struct relay_msg question = { .type = RELAY_OPEN, .open.port = syn->to.port };
	struct error why;
	struct denial what = { question.open.host, why.text, syn->to.port, 1,
			       count < CONNECTIONS_MAX };

	snprintf(question.open.host, sizeof(question.open.host), "%s",
		 stand_in_name(&syn->to.ip) ?: ip_text(&syn->to.ip).text);
	if (count == CONNECTIONS_MAX)
		fail(&why, 0, "the sandbox has %d connections open or waiting", CONNECTIONS_MAX);
	else if (ask(id, syn, &question) < 0)
		fail(&why, 0, "the sandbox is out of memory");
	else
		return;
	refusals_note(&what);
	connections_decide(id, VERDICT_REFUSE);
}

void connections_hold(uint32_t id, const struct syn *syn)
{
	struct connection *c = find(syn);

	if (!c) {
		begin(id, syn);
	} else if (c->passed) {
		pass(c, id);
	} else {
		/* The newer is kept: it may be that of a new socket on the same port. */
		connections_decide(c->id, VERDICT_DROP);
		c->id = id;
	}
}

/*
 * The redirect changes a source port that is in use for another destination. So failing its own, a
 * socket gets the latest connection to its destination that has been passed, which is as good.
 */
static struct connection *find_passed(const struct syn *syn)
{
	struct connection *found = find(syn);

	if (found && found->passed)
		return found;
	found = NULL;
	list_for_each(struct connection, c, &opening)
		if (c->passed && endpoint_equal(&c->syn.to, &syn->to))
			found = c;
	return found;
}

void connections_accept(int fd, const struct syn *syn)
{
	struct connection *c = find_passed(syn);

	if (!c) {
		relay_spoil(fd);
		close(fd);
		return;
	}
	list_remove(&c->node);
	deadline_stop(&c->deadline);
	relay_start(&c->relay, fd, on_ended);
}
