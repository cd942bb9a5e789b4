#include "supervisor/core/status.h"

#include <stdio.h>

#include "init/watchdog.h"
#include "lib/log.h"
#include "supervisor/core/core.h"
#include "supervisor/core/disk_space.h"
#include "supervisor/core/service/console.h"
#include "supervisor/core/update/update.h"

#define FAILURES_MAX 5
#define DISK_EVERY_MS 1000
/* The broker is told of any change as large. */
#define DISK_DRIFT_BYTES (16 * MIB)
#define DISK_LOW \
	"the state disk is nearly full, so new sandboxes, saves and volumes are refused; `kiln df` shows what takes the room"

struct core core;

static uint32_t templates_in(enum template_state state)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < core.pool.templates.count; i++)
		count += template_state(&core.pool.templates.at[i]) == state;
	return count;
}

static const char *failing_service(void)
{
	const struct service *const needed[] = { &core.keeper, &core.broker, core.gateways };
	static struct error why;

	for (size_t i = 0; !core.ready && i < ARRAY_LEN(needed); i++) {
		if (needed[i]->backoff.failures >= FAILURES_MAX && !needed[i]->serving) {
			fail(&why, 0, "the %s keeps failing, as the log says",
			     needed[i]->kind->name);
			return why.text;
		}
	}
	return "";
}

const char *status_obstacle(void)
{
	const char *const known[] = { core.no_kvm.text, core.no_disk.text, core.identity.problem,
				      core.unfit.text, failing_service() };

	for (size_t i = 0; i < ARRAY_LEN(known); i++)
		if (known[i][0])
			return known[i];
	if (!core.ready && core.pool.plan && templates_in(TEMPLATE_BAKING) == 0 &&
	    templates_in(TEMPLATE_READY) == 0)
		return "no template gives a working sandbox, as the log says. "
		       "Mend those, or start from a fresh state disk.";
	return "";
}

static bool disk_is_low(void)
{
	return core.state.bytes > 0 && core.state.free_bytes < STATE_LOW_BYTES;
}

static void measure_disk(void)
{
	bool was_low = disk_is_low();

	if (core.state.disks > 0)
		disk_space_measure(&core.state);
	if (disk_is_low() != was_low) {
		log_line("%s", was_low ? "the state disk has room again" : DISK_LOW);
		core.changed = true;
	}
}

uint64_t status_watch_disk(uint64_t now_ms)
{
	static uint64_t due_ms, told_bytes;

	if (core.state.disks == 0)
		return NEVER;
	if (now_ms < due_ms)
		return due_ms;
	measure_disk();

	uint64_t free_bytes = core.state.free_bytes;

	if (MAX(free_bytes, told_bytes) - MIN(free_bytes, told_bytes) >= DISK_DRIFT_BYTES) {
		told_bytes = free_bytes;
		status_send(&core.broker, 0);
	}
	return due_ms = now_ms + DISK_EVERY_MS;
}

void status_send(struct service *to, uint64_t token)
{
	static struct core_msg m = { .type = CORE_STATUS };
	struct node_status *node = &m.status.node;

	if (!to->serving)
		return;
	m.status.token = token;
	pool_status(&core.pool, node);
	memcpy(node->name, core.name, sizeof(node->name));
	node->ready = core.ready;
	node->uptime_ms = monotonic_ms();
	snprintf(node->problem, sizeof(node->problem), "%s", status_obstacle());
	node->identity = core.identity;
	if (!node->identity.warning[0])
		snprintf(node->identity.warning, sizeof(node->identity.warning), "%s",
			 core.stale_pool.text[0] ? core.stale_pool.text : core.no_user_data.text);
	node->network = core.network;
	measure_disk();
	node->state = core.state;
	if (disk_is_low())
		snprintf(node->state.warning, sizeof(node->state.warning), DISK_LOW "%s%.*s",
			 core.state.warning[0] ? "; " : "",
			 (int)(ERROR_SIZE - sizeof(DISK_LOW "; ")), core.state.warning);
	update_describe(&node->system);
	node->machine = core.machine;
	snprintf(node->machine.watchdog, sizeof(node->machine.watchdog), "%s", watchdog_name());
	service_send(to, &m, NULL);
}

void status_tend(void)
{
	static struct error told;
	const char *problem = status_obstacle();

	if (strcmp(problem, told.text) != 0) {
		fail(&told, 0, "%s", problem);
		core.changed = true;
		if (problem[0])
			log_line("cannot start: %s", problem);
	}
	/* Every template has had its try, and a guest of one has answered. */
	if (!core.ready && !problem[0] && core.pool.plan && templates_in(TEMPLATE_BAKING) == 0 &&
	    core.broker.serving && core.gateways[0].serving) {
		core.ready = core.changed = true;
		log_line("ready after %.1f s", (double)monotonic_ms() / 1000);
	}
	if (core.changed || core.pool.templates.changed) {
		core.changed = core.pool.templates.changed = false;
		status_send(&core.broker, 0);
		status_send(&console, 0);
	}
}
