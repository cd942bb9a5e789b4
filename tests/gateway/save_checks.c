#include "tests/gateway/save_checks.h"

#include <assert.h>

#include "lib/msg/broker_msg.h"
#include "lib/msg/channel.h"
#include "supervisor/gateway/json/json_load.h"

static bool check_result(int r, const struct problem *problem, const struct broker_msg *m)
{
	cleanup_buf struct buf bytes = BUF_INIT(CHANNEL_MESSAGE_MAX);

	if (r < 0) {
		assert(problem->message[0] && problem_status(problem) == 400);
		return false;
	}
	r = wire_encode(broker_msg_fields, m, &bytes);
	assert(r == 0);
	return true;
}

int check_save_request(struct span text)
{
	struct broker_msg ask = { .type = BROKER_ASK_STORAGE },
			  create = { .type = BROKER_ASK_CREATE };
	const struct storage_request *q = &ask.storage;
	struct lifecycle *lifecycle = &create.order.lifecycle;
	struct problem problem;
	cleanup_json json_t *body = json_load_object(text, "it", &problem);
	int taken = 0;

	for (enum save_api api = 0; body && api < SAVE_APIS; api++) {
		if (!check_result(save_request_read(api, body, &ask.storage, &problem), &problem,
				  &ask))
			continue;
		assert(q->limit >= 1 && q->limit <= FORKS_MAX && q->life_ms > 0 && !q->passing);
		assert(q->name[0] || q->action != STORAGE_ROLLBACK);
		assert(!q->disk_only || q->action == STORAGE_PAUSE ||
		       q->action == STORAGE_CHECKPOINT);
		taken++;
	}
	for (int v1 = 0; body && v1 < 2; v1++) {
		int r = (v1 ? lifecycle_read_v1 : lifecycle_read_e2b)(body, lifecycle, &problem);

		if (check_result(r, &problem, &create))
			assert(!lifecycle->auto_resume ||
			       lifecycle->on_timeout != TIMEOUT_PAUSE_DISK);
	}
	return taken;
}
