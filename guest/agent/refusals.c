#include "guest/agent/refusals.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "guest/agent/journal.h"
#include "lib/clock.h"

/*
 * In one period the log takes DENIALS_MAX different refusals, each REPEATS_MAX times. A period that has
 * more makes the next twice as long, so that a flood, however long, leaves room for the rest.
 */
#define PERIOD_MS 60000
#define REPEATS_MAX 3

static struct {
	pthread_mutex_t lock;
	int event;
	struct denials news;
} shared = { .lock = PTHREAD_MUTEX_INITIALIZER, .event = -1 };

static struct {
	uint64_t began_ms, length_ms;
	struct denials seen;
} period;

int refusals_watch(struct error *err)
{
	shared.event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	return shared.event < 0 ? fail(err, -errno, "watch for refusals: %m") : shared.event;
}

static void renew_period(void)
{
	uint64_t now_ms = monotonic_ms(), age_ms = now_ms - period.began_ms;

	if (age_ms < period.length_ms)
		return;

	bool flooded = period.seen.omitted > 0 && age_ms < 2 * period.length_ms;

	period.length_ms = flooded ? 2 * period.length_ms : PERIOD_MS;
	period.began_ms = now_ms;
	denials_done(&period.seen);
}

static void log_refusal(const struct denial *what)
{
	if (what->count == 0)
		return;
	renew_period();

	/* Here failures share the refusals' room, and are noticed when they find none. */
	const struct denial *seen = denials_add(&period.seen,
						&(struct denial){ what->host, what->reason,
								  what->port, what->count, false });

	if (seen && seen->count <= REPEATS_MAX)
		journal_say(LOG_WARNING, 0, "%s", denial_text(what).text);
	else if (!seen && period.seen.omitted == 1)
		journal_say(
			LOG_WARNING, 0,
			"over %d different refusals: more are left out of the log for up to %llu s",
			DENIALS_MAX, (unsigned long long)period.length_ms / 1000);
}

void refusals_note(const struct denial *what)
{
	log_refusal(what);
	pthread_mutex_lock(&shared.lock);
	denials_add(&shared.news, what);
	if (shared.news.len > 0 || shared.news.omitted > 0)
		eventfd_write(shared.event, 1);
	pthread_mutex_unlock(&shared.lock);
}

bool refusals_take(struct denials *news)
{
	eventfd_t count;

	pthread_mutex_lock(&shared.lock);

	bool any = shared.news.len > 0 || shared.news.omitted > 0;

	if (any) {
		*news = shared.news;
		shared.news = (struct denials){ 0 };
		eventfd_read(shared.event, &count);
	}
	pthread_mutex_unlock(&shared.lock);
	return any;
}
