/*
 * kiln-core: PID 1 of the node. It brings the machine up, keeps the services running and the pool
 * full, and never exits. It reads nothing from the network or a guest, and checks what its children
 * say as if each had been taken over.
 */
#include "init/machine.h"
#include "init/system.h"
#include "init/watchdog.h"
#include "lib/log.h"
#include "lib/version.h"
#include "supervisor/core/boot.h"
#include "supervisor/core/configure.h"
#include "supervisor/core/core.h"
#include "supervisor/core/files.h"
#include "supervisor/core/jail/cgroup.h"
#include "supervisor/core/jail/hangs.h"
#include "supervisor/core/pool/cache.h"
#include "supervisor/core/pool/inspections.h"
#include "supervisor/core/pool/losses.h"
#include "supervisor/core/service/console.h"
#include "supervisor/core/service/depot.h"
#include "supervisor/core/service/gateways.h"
#include "supervisor/core/service/heralds.h"
#include "supervisor/core/service/services.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/status.h"
#include "supervisor/core/update/trial.h"
#include "supervisor/core/update/update.h"

/* What can fail here is a fault of the image, and leaves no way to reach the node. */
static int bring_up(struct error *err)
{
	int r;

	if ((r = loop_init(err)) < 0 || (r = system_set_up(err)) < 0)
		return r;
	shutdown_watch_buttons();
	machine_spare_first_cpu();
	services_init();
	depot_init();
	heralds_init();
	if ((r = cgroup_init(err)) < 0 || (r = gateways_init(err)) < 0 ||
	    (r = files_init_passing(err)) < 0 ||
	    (r = pool_init(&core.pool, system_open_kvm(&core.no_kvm), &core.broker, err)) < 0 ||
	    (r = console_init(err)) < 0)
		return r;
	log_line("version %s starting", KILN_VERSION);
	machine_describe(&core.machine);
	boot_begin();
	return 0;
}

static void sooner(uint64_t *next_ms, uint64_t due_ms)
{
	*next_ms = MIN(*next_ms, due_ms);
}

static _Noreturn void supervise(void)
{
	struct service *const services[] = { &console, &core.keeper, &core.net, &core.broker,
					     &core.depot };

	for (;;) {
		uint64_t now_ms = monotonic_ms(), next_ms = watchdog_tend(now_ms);

		sooner(&next_ms, boot_tend(now_ms));
		sooner(&next_ms, configure_tend(now_ms));
		sooner(&next_ms, hangs_tend(now_ms));
		losses_tend(&core.broker);
		sooner(&next_ms, update_tend(now_ms));
		sooner(&next_ms, trial_tend(now_ms));
		/* The broker must know of a template before it is offered one of its slots. */
		status_tend();
		sooner(&next_ms, pool_tend(&core.pool, now_ms));
		for (size_t i = 0; i < ARRAY_LEN(services); i++)
			sooner(&next_ms, service_tend(services[i], now_ms));
		sooner(&next_ms, inspections_tend(&core.pool.templates, now_ms));
		sooner(&next_ms, gateways_tend(now_ms));
		sooner(&next_ms, heralds_tend(now_ms));
		sooner(&next_ms, status_watch_disk(now_ms));
		status_tend();
		sooner(&next_ms, cache_tend(now_ms));
		sooner(&next_ms, shutdown_tend(now_ms));
		loop_wait(next_ms);
	}
}

int main(void)
{
	struct error err;

	if (getpid() != 1) {
		log_line("kiln-core runs only as PID 1 of a node");
		return 1;
	}
	trial_begin();
	if (bring_up(&err) == 0)
		supervise();
	log_line("cannot start: %s", err.text);
	/* The message stays on the console, and the power button still works. */
	for (;;) {
		loop_wait(watchdog_tend(monotonic_ms()));
		shutdown_tend(NEVER);
	}
}
