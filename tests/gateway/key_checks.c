#include "tests/gateway/key_checks.h"

#include <assert.h>

#include "supervisor/gateway/call/addressee.h"
#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/policy/plan_request.h"

void check_asker(struct span headers)
{
	const struct http_request request = { "GET", span_text(VOLUME_CONTENT_PATH "v/dir"),
					      .headers = headers };
	struct peer peer = { .tenant = "acme" }, guest = { .guest = "g" };
	struct visit visit = { .request = &request };
	struct problem problem;

	assert(asker_read(&request, &guest, &problem) == 0 && !guest.key[0] && !guest.task[0]);
	if (addressee_in_headers(&visit, &problem) < 0 || asker_read(&request, &peer, &problem) < 0)
		return;
	assert(!peer.task[0] || task_is_sound(peer.task));
	/* Whoever a tunnel has not vouched for is a stranger, or is bound by a key. */
	assert(!http_header(&request, CALLER_HEADER) || visit.pass.caller != CALLER_HOLDER ||
	       peer.key[0]);
}

/* The plan's own key allows each of its steps, and what is shown of them can be sent again. */
bool check_plan(struct span text)
{
	cleanup_buf struct buf steps = BUF_INIT(PLAN_BYTES_MAX), again = steps;
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct problem problem;
	cleanup_json json_t *body = json_load_object(text, "the plan", &problem);
	cleanup_json json_t *shown = json_array();
	struct error err;
	struct step step;
	struct deed deed;

	if (plan_steps_read(json_object_get(body, "steps"), &steps, &problem) < 0 ||
	    steps_compile(buf_span(&steps), &policy, &err) < 0)
		return false;

	const struct authority own = { 1, { { LEVEL_KEY, "k", buf_span(&policy) } } };
	struct cursor rest = cursor_of(buf_span(&steps));

	while (steps_next(&rest, &step)) {
		assert(step_judge(&own, &step).verdict == VERDICT_ALLOW);
		assert(!step_deed(&step, &deed) || steps_allow(buf_span(&steps), &deed));
		assert(json_array_append_new(shown, step_json(&step)) == 0);
	}
	assert(rest.left == 0 && plan_steps_read(shown, &again, &problem) == 0);
	return true;
}
