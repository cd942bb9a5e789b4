#include "supervisor/broker/volume/tenures.h"

#include <poll.h>
#include <sys/epoll.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "supervisor/broker/sandbox/life.h"
#include "supervisor/broker/tell.h"
#include "supervisor/broker/volume/mount_rules.h"

#define RESEND_MS 100

static const struct vmm_msg finish_order = { .type = VMM_FINISH };

/* Only a hang-up is heard. */
static bool watch(struct broker *b, struct tenure *t, int fd)
{
	return epoll_ctl(b->volumes.epoll, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .data.ptr = t }) == 0;
}

/* Core has a copy of each door, so closing ours would not end the watch. */
static void let_go(struct broker *b, int *fd)
{
	if (*fd >= 0)
		epoll_ctl(b->volumes.epoll, EPOLL_CTL_DEL, *fd, NULL);
	close_fd(fd);
}

static bool has_hung_up(int fd)
{
	return fd >= 0 && poll(&(struct pollfd){ .fd = fd }, 1, 0) > 0;
}

static struct tenure *tenure_new(struct broker *b, enum tenure_kind kind, int *door,
				 const struct sandbox_record *record)
{
	struct tenure *t = malloc(sizeof(*t));

	if (!t || !watch(b, t, *door)) {
		free(t);
		return NULL;
	}
	*t = (struct tenure){ .kind = kind,
			      .record = *record,
			      .door = take_fd(door),
			      .lease = -1,
			      .draft = -1,
			      .due_ms = NEVER };
	t->record.access_token[0] = t->record.traffic_token[0] = '\0';
	t->record.metadata = span_of(NULL, 0);
	memset(t->users, -1, sizeof(t->users));
	list_append(&b->volumes.tenures, &t->node);
	return t;
}

static void tenure_free(struct broker *b, struct tenure *t)
{
	for (size_t i = 0; i < TENURE_USERS_MAX; i++)
		let_go(b, &t->users[i]);
	let_go(b, &t->door);
	close_fd(&t->lease);
	close_fd(&t->draft);
	list_remove(&t->node);
	free(t);
	b->stirred = b->volumes.stirred = true;
}

/* Core hears first, so that no broker after us finds one alive that was said to be dead. */
static void end(struct broker *b, struct tenure *t)
{
	static struct broker_msg answer = { .type = BROKER_SANDBOX };

	if (t->kind == TENURE_KEPT)
		life_end_slot(b, t->serial);
	if (t->kind == TENURE_KEPT && t->ask_id) {
		answer.id = t->ask_id;
		answer.sandbox = t->record;
		tell_gateway(b, &answer, NULL);
	}
	tenure_free(b, t);
}

static void send_finish(struct tenure *t)
{
	t->unsent = channel_send(t->door, vmm_msg_fields, &finish_order, NULL) < 0;
}

static void finish(struct tenure *t)
{
	t->finishing = true;
	t->due_ms = monotonic_ms() + FREEZE_MAX_MS;
	send_finish(t);
}

bool tenure_has_room(const struct tenure *t)
{
	return !t->wanted && !t->finishing && t->user_count < TENURE_USERS_MAX;
}

/* The stand-in holds a copy of the lease, unread. So a user's slot outlives a broker that dies. */
int tenure_join(struct broker *b, struct tenure *t, struct refusal *obstacle)
{
	cleanup_fds struct channel_fds ends = { .count = 0 };
	const struct channel_fds lease = { { t->lease }, 1 };
	int *place = t->users, r = channel_pair(ends.fd);

	if (r == 0) {
		ends.count = 2;
		r = channel_send(ends.fd[0], vmm_msg_fields, &finish_order, &lease);
	}
	if (r < 0 || !watch(b, t, ends.fd[0])) {
		refuse(obstacle, REFUSED_BUSY, "make a lease: %s", strerror(r < 0 ? -r : errno));
		return -1;
	}
	while (*place >= 0)
		place++;
	*place = take_fd(&ends.fd[0]);
	t->user_count++;
	t->due_ms = NEVER;
	return take_fd(&ends.fd[1]);
}

struct tenure *tenure_begin(struct broker *b, enum tenure_kind kind, struct warm_slot *slot,
			    const struct sandbox_record *record, struct refusal *obstacle)
{
	struct tenure *t = tenure_new(b, kind, &slot->fds.fd[OFFER_FD_DOOR], record);
	int *lease = &slot->fds.fd[GRANT_FD_LEASE];

	if (!t) {
		refuse_no_memory(obstacle);
		return NULL;
	}
	t->lease = take_fd(lease);
	*lease = tenure_join(b, t, obstacle);
	if (*lease >= 0)
		return t;
	tenure_free(b, t);
	return NULL;
}

bool tenure_finish_kept(struct broker *b, struct sandbox *s, uint64_t kill_id)
{
	if (s->door < 0 || s->lease >= 0 || mounts_writable_bay(&s->record.mounts, NULL) < 0 ||
	    has_hung_up(s->door))
		return false;

	struct tenure *t = tenure_new(b, TENURE_KEPT, &s->door, &s->record);

	if (!t)
		return false;
	t->serial = s->serial;
	t->ask_id = kill_id;
	finish(t);
	return true;
}

struct tenure *tenures_find(const struct broker *b, const char *volume)
{
	list_for_each(struct tenure, t, &b->volumes.tenures)
		if (mounts_writable_bay(&t->record.mounts, volume) >= 0)
			return t;
	return NULL;
}

static void review(struct broker *b, struct tenure *t)
{
	for (size_t i = 0; i < TENURE_USERS_MAX; i++) {
		if (has_hung_up(t->users[i])) {
			let_go(b, &t->users[i]);
			t->user_count--;
			b->volumes.stirred = true;
		}
	}
	if (has_hung_up(t->door) || (t->kind == TENURE_PUSH && t->user_count == 0))
		end(b, t);
	else if (t->kind == TENURE_RUN && t->user_count == 0)
		finish(t);
	else if (t->kind == TENURE_HELPER && t->user_count == 0)
		t->due_ms = monotonic_ms() + HELPER_LINGER_MS;
}

/* One event at a time, since each may free what the next would point to. */
void tenures_hear(struct broker *b)
{
	struct epoll_event event;

	while (!list_empty(&b->volumes.tenures) && epoll_wait(b->volumes.epoll, &event, 1, 0) == 1)
		review(b, event.data.ptr);
}

uint64_t tenures_tend(struct broker *b)
{
	uint64_t due_ms = NEVER;

	list_for_each(struct tenure, t, &b->volumes.tenures) {
		uint64_t now_ms = monotonic_ms();

		if (t->finishing && now_ms >= t->due_ms) {
			log_line(
				"the sandbox %s did not write out its volumes in %d s, and is ended",
				t->record.id, FREEZE_MAX_MS / 1000);
			end(b, t);
			continue;
		}
		if (t->unsent)
			send_finish(t);
		if (!t->finishing && t->user_count == 0 && (t->wanted || now_ms >= t->due_ms))
			finish(t);
		due_ms = MIN(due_ms, t->unsent ? now_ms + RESEND_MS : t->due_ms);
	}
	return due_ms;
}

void tenures_init(struct broker *b)
{
	list_init(&b->volumes.tenures);
	b->volumes.epoll = epoll_create1(EPOLL_CLOEXEC);
	b->broken |= b->volumes.epoll < 0;
}

void tenures_done(struct broker *b)
{
	list_for_each(struct tenure, t, &b->volumes.tenures)
		tenure_free(b, t);
	close_fd(&b->volumes.epoll);
}
