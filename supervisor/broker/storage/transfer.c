#include "supervisor/broker/storage/transfer.h"

#include <sys/socket.h>

#include "supervisor/broker/tell.h"

void transfer_release(struct broker *b, struct change *c)
{
	(void)b;
	close_fd(&((struct transfer *)c)->stream);
	close_fd(&((struct transfer *)c)->outcome);
}

static void interrupt(struct broker *b, struct change *c)
{
	(void)b;
	shutdown(((struct transfer *)c)->stream, SHUT_RDWR);
}

static void refused(struct broker *b, struct change *c, const struct refusal *why)
{
	c->refused = NULL;
	change_refuse(b, c, why);
	channel_send(((struct transfer *)c)->outcome, broker_msg_fields,
		     refusal_message(c->asker.id, why), NULL);
}

bool transfer_open(struct broker *b, struct transfer *t, const char *noun,
		   struct channel_fds *theirs)
{
	struct change *c = &t->change;
	struct refusal obstacle;
	int ends[2];

	t->stream = t->outcome = -1;
	c->release = c->release ?: transfer_release;
	c->interrupt = interrupt;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0) {
		t->stream = ends[0];
		theirs->fd[theirs->count++] = ends[1];
	}
	if (t->stream < 0 || channel_pair(ends) < 0) {
		refuse(&obstacle, REFUSED_BUSY, "make a stream for the %s: %m", noun);
		change_fail(b, c, &obstacle);
		return false;
	}
	t->outcome = ends[0];
	theirs->fd[theirs->count++] = ends[1];
	return change_permit(b, c);
}

void transfer_hand_over(struct broker *b, struct transfer *t, const struct broker_msg *answer,
			const struct channel_fds *theirs)
{
	t->change.refused = refused;
	change_take_asker(&t->change);
	tell_gateway(b, answer, theirs);
}

void transfer_succeed(struct broker *b, struct transfer *t, const struct broker_msg *outcome)
{
	channel_send(t->outcome, broker_msg_fields, outcome, NULL);
	change_end(b, &t->change);
}
