#include "supervisor/gateway/call/review.h"

#include <stdio.h>

static struct list reviews = { &reviews, &reviews };

void review_forget(struct review *r)
{
	if (!r->watched)
		return;
	ask_cancel(&r->ask);
	buf_done(&r->body);
	list_remove(&r->node);
	r->watched = r->due = false;
}

static void on_upheld(struct ask *ask, const struct broker_msg *answer, struct channel_fds *fds)
{
	struct review *r = container_of(ask, struct review, ask);

	(void)answer;
	(void)fds;
	r->due = false;
	buf_done(&r->body);
}

static void on_refused(struct ask *ask, const struct problem *problem)
{
	struct review *r = container_of(ask, struct review, ask);

	if (problem->code == PROBLEM_NOT_READY)
		return;
	review_forget(r);
	r->withdrawn(r, problem);
}

void review_watch(struct review *r, const struct peer *peer, const char *sandbox)
{
	review_forget(r);
	snprintf(r->request.sandbox, sizeof(r->request.sandbox), "%s", sandbox);
	r->ask = (struct ask){ .type = BROKER_ASK_REVIEW,
			       .peer = peer,
			       .answered = on_upheld,
			       .refused = on_refused };
	r->body = BUF_INIT(BODY_BYTES_MAX);
	r->watched = true;
	list_append(&reviews, &r->node);
}

/* An answer that is still to come was made after the change, as it follows the news of it. */
void reviews_resume(void)
{
	struct problem problem;

	list_for_each(struct review, r, &reviews) {
		if (!r->due || r->ask.id != 0)
			continue;
		r->body.len = 0;
		if (wire_encode(review_request_fields, &r->request, &r->body) < 0) {
			problem_no_memory(&problem);
			on_refused(&r->ask, &problem);
			continue;
		}
		r->ask.body = buf_span(&r->body);
		ask_start(&r->ask, &problem);
	}
}

void reviews_start(const char *tenant)
{
	list_for_each(struct review, r, &reviews)
		r->due |= !tenant[0] || strcmp(r->ask.peer->tenant, tenant) == 0;
	reviews_resume();
}
