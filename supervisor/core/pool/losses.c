#include "supervisor/core/pool/losses.h"

#include <stdio.h>

static struct loss {
	int standing_fd;
	uint64_t ping; /* that followed word of it */
	char why[ERROR_SIZE];
} losses[LOSSES_MAX];
static size_t count;

void losses_keep(struct service *broker, int *standing_fd, const char *why)
{
	if (*standing_fd < 0 || count == LOSSES_MAX)
		return;
	losses[count].standing_fd = take_fd(standing_fd);
	losses[count].ping = service_ping(broker);
	snprintf(losses[count++].why, ERROR_SIZE, "%s", why);
}

void losses_tell(struct service *broker)
{
	static struct core_msg m = { .type = CORE_LOST };

	for (struct loss *loss = losses; loss < losses + count; loss++) {
		memcpy(m.slot.why, loss->why, sizeof(m.slot.why));
		service_send(broker, &m, &(struct channel_fds){ { loss->standing_fd }, 1 });
		loss->ping = service_ping(broker);
	}
}

void losses_tend(const struct service *broker)
{
	for (size_t i = count; i > 0; i--) {
		if (losses[i - 1].ping <= broker->pings_answered) {
			close(losses[i - 1].standing_fd);
			losses[i - 1] = losses[--count];
		}
	}
}
