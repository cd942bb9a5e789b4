#include "supervisor/keeper/update_order.h"

#include "lib/msg/core_msg.h"

static bool read_seconds(struct request *r, const json_t *body, const char *name, uint32_t min_s,
			 uint32_t *seconds)
{
	const json_t *value = json_object_get(body, name);
	json_int_t number = value ? json_integer_value(value) : *seconds;

	if (number < min_s || number > UPDATE_WAIT_MAX_S) {
		request_refuse(r, ADMIN_INVALID, "%s must be from %u to %d", name, min_s,
			       UPDATE_WAIT_MAX_S);
		return false;
	}
	*seconds = number;
	return true;
}

void update_order_pass(struct keeper *k, struct request *r, const json_t *body)
{
	static struct core_msg m = { .type = CORE_UPDATE };

	m.update = (struct update_order){ .back = r->action == ADMIN_ROLLBACK,
					  .force = json_is_true(json_object_get(body, "force")),
					  .drain_s = UPDATE_DRAIN_DEFAULT_S,
					  .trial_s = UPDATE_TRIAL_DEFAULT_S };
	if (!read_seconds(r, body, "drain_s", 1, &m.update.drain_s) ||
	    !read_seconds(r, body, "trial_s", UPDATE_TRIAL_MIN_S, &m.update.trial_s))
		return;
	request_log(r, "asks for %s", m.update.back ? "a rollback" : "an update");
	k->broken |= channel_send(k->core_fd, core_msg_fields, &m,
				  &(struct channel_fds){ { r->fd }, 1 }) < 0;
	request_done(r);
}
