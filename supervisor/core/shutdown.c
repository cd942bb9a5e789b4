#include "supervisor/core/shutdown.h"

#include "init/power.h"
#include "init/watchdog.h"
#include "lib/log.h"
#include "supervisor/core/core.h"
#include "supervisor/core/service/console.h"

#define WRITE_OUT_MS 10000

static struct watch buttons[POWER_BUTTONS_MAX];
static uint64_t deadline_ms = NEVER;
static bool then_boot;

void shutdown_begin(bool reboot)
{
	log_line("%s", reboot ? "rebooting" : "powering off");
	then_boot = reboot;
	deadline_ms = deadline_ms == NEVER ? monotonic_ms() + WRITE_OUT_MS : 0;
	pool_close(&core.pool);
}

/* To the depot this is a power cut, which leaves each item whole or absent. */
static _Noreturn void stop(bool reboot)
{
	console_take_back();
	power_off(reboot);
	/* A machine that cannot cut its own power must not be started again by the watchdog. */
	for (;;) {
		if (!reboot)
			watchdog_tend(monotonic_ms());
		sleep(1);
	}
}

uint64_t shutdown_tend(uint64_t now_ms)
{
	if (deadline_ms == NEVER)
		return NEVER;

	uint32_t busy = pool_busy(&core.pool);

	if (busy > 0 && now_ms < deadline_ms)
		return deadline_ms;
	if (busy > 0)
		log_line("%u sandboxes did not finish in time, and lose what they had not synced",
			 busy);
	stop(then_boot);
}

static void on_button(struct watch *watch)
{
	int r = power_button_pressed(watch->fd);

	if (r > 0)
		shutdown_begin(false);
	else if (r < 0)
		watch_stop(watch);
}

void shutdown_watch_buttons(void)
{
	int fds[POWER_BUTTONS_MAX];
	int count = power_open_buttons(fds);

	for (int i = 0; i < count; i++)
		watch_start(&buttons[i], fds[i], on_button);
}
