#include "supervisor/core/service/service.h"

#include <stdio.h>
#include <sys/socket.h>

#include "lib/log.h"
#include "supervisor/core/jail/cgroup.h"

#define RESTART_FIRST_MS 100
#define RESTART_MAX_MS 30000
/* One that ran for this long starts again with the shortest wait. */
#define STEADY_MS 60000
/*
 * Room for a message from every client that the gateway takes. A new broker is sent three for each slot
 * at once, which Linux counts as under 1 KiB each, against twice this number.
 */
#define CHANNEL_BUFFER_BYTES (12 * MIB)
/* So that one service's flood cannot hold core. */
#define MESSAGES_PER_TURN 256

_Static_assert(3 * KIB * SLOTS_MAX <= CHANNEL_BUFFER_BYTES,
	       "CORE_STANDING, CORE_KEPT and CORE_EGRESS fit");

static int roomy_channel(struct channel_fds *ends)
{
	int bytes = CHANNEL_BUFFER_BYTES;
	int r = channel_pair(ends->fd);

	ends->count = r == 0 ? 2 : 0;
	for (size_t i = 0; r == 0 && i < ends->count; i++)
		if (setsockopt(ends->fd[i], SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) < 0)
			r = -errno;
	return r;
}

static void cut_off(struct service *s)
{
	s->serving = false;
	watch_stop(&s->channel);
	child_kill(&s->child);
}

/* Returns whether there may be more. */
static bool hear_one(struct service *s)
{
	static struct core_msg m;
	cleanup_fds struct channel_fds fds = { .count = 0 };

	if (s->channel.fd < 0)
		return false;

	int r = channel_receive(s->channel.fd, core_msg_fields, &m, &fds);

	if (r == -EAGAIN)
		return false;
	if (r == 0 && m.type == CORE_PING && s->pings_answered < s->pings) {
		s->pings_answered++;
		return true;
	}
	if (r == 0 && m.type == CORE_SERVING)
		s->serving = true;
	if (r == 0 && s->kind->heard(s, &m, &fds))
		return true;
	if (r != -EPIPE)
		log_line("the %s sent a bad message", s->kind->name);
	cut_off(s);
	return false;
}

static void on_message(struct watch *watch)
{
	struct service *s = container_of(watch, struct service, channel);

	for (int i = 0; i < MESSAGES_PER_TURN && hear_one(s); i++)
		;
}

static void retry_later(struct service *s, const char *what_happened)
{
	if (monotonic_ms() - s->started_ms >= STEADY_MS)
		s->backoff.failures = 0;
	log_line("the %s %s; starting it again in %llu ms", s->kind->name, what_happened,
		 (unsigned long long)backoff_fail(&s->backoff, RESTART_FIRST_MS, RESTART_MAX_MS));
}

static void on_exit_of(struct child *child, int status)
{
	struct service *s = container_of(child, struct service, child);

	/* Its last words count: they may say that a slot has gone to a tenant. */
	while (hear_one(s))
		;
	cut_off(s);
	if (s->kind->ended)
		s->kind->ended();
	if (status == 0 && s->kind->exits_when_unlinked)
		s->backoff = (struct backoff){ .until_ms = s->started_ms + RESTART_FIRST_MS };
	else if (!s->restarting)
		retry_later(s, child_fate(status));
	s->restarting = false;
}

void service_restart(struct service *s)
{
	s->restarting = s->child.pid != 0;
	s->serving = false;
	child_kill(&s->child);
}

static int start(struct service *s, struct error *err)
{
	cleanup_fds struct channel_fds ends = { .count = 0 };
	char path[32];

	/* With that precision, the first of a kind has no number. */
	snprintf(path, sizeof(path), "%s/%s%.0u", s->kind->in_pool ? "pool" : "node", s->kind->name,
		 s->index);

	cleanup_close int cgroup = cgroup_open(path, err);
	struct jail jail = jail_for(NULL, 0, cgroup);
	int r = 0;

	if (cgroup < 0)
		return cgroup;
	if ((r = roomy_channel(&ends)) == 0) {
		jail.fds[SERVICE_FD_CORE] = ends.fd[1];
		r = watch_start(&s->channel, take_fd(&ends.fd[0]), on_message);
	}
	if (r < 0)
		return fail(err, r, "make a channel: %s", strerror(-r));
	/* Core's own are /dev/null, /dev/null and the log. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		jail.fds[fd] = fd;
	jail.memory_bytes = s->kind->memory_bytes;
	jail.tasks = s->kind->tasks;
	s->kind->describe(&jail);
	r = jail_start(&jail, err);
	if (r < 0)
		watch_stop(&s->channel);
	else
		child_adopt(&s->child, r, on_exit_of);
	return MIN(r, 0);
}

uint64_t service_tend(struct service *s, uint64_t now_ms)
{
	struct error err;

	if (s->child.pid || !s->wanted)
		return NEVER;
	if (now_ms < s->backoff.until_ms)
		return s->backoff.until_ms;
	s->started_ms = now_ms;
	s->pings = s->pings_answered;
	s->pulse.silent_rounds = 0;
	if (start(s, &err) == 0)
		return NEVER;
	fail(&err, 0, "did not start: %s", err.text);
	retry_later(s, err.text);
	return s->backoff.until_ms;
}

bool service_send(struct service *s, const struct core_msg *m, const struct channel_fds *fds)
{
	int r = s->serving ? channel_send(s->channel.fd, core_msg_fields, m, fds) : -EPIPE;

	if (r < 0 && r != -EPIPE) {
		log_line("write to the %s: %s", s->kind->name, strerror(-r));
		s->serving = false;
		child_kill(&s->child);
	}
	return r == 0;
}

uint64_t service_ping(struct service *s)
{
	static const struct core_msg ping = { .type = CORE_PING };

	return service_send(s, &ping, NULL) ? ++s->pings : NEVER;
}

bool service_link(struct service *a, const struct core_msg *to_a, struct service *b,
		  const struct core_msg *to_b)
{
	cleanup_fds struct channel_fds ends = { .count = 0 };

	if (!a->serving || !b->serving)
		return false;

	int r = roomy_channel(&ends);

	if (r < 0) {
		/* Its restart is the next try. */
		log_line("link the %s to the %s: %s", a->kind->name, b->kind->name, strerror(-r));
		child_kill(&a->child);
		return true;
	}
	service_send(a, to_a, &(struct channel_fds){ { ends.fd[0] }, 1 });
	service_send(b, to_b, &(struct channel_fds){ { ends.fd[1] }, 1 });
	return true;
}
