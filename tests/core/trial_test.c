/* The trial of a new system. */
#include "supervisor/core/update/trial.h"

#include <stdio.h>

#include "init/fuse.h"
#include "supervisor/core/core.h"
#include "supervisor/core/shutdown.h"
#include "supervisor/core/update/system_slots.h"
#include "tests/support/test.h"

#define MINUTE_MS 60000ULL

static uint64_t fuse_ms;
static int reboots;

/* The real ones would reset this machine. */
void fuse_set(uint64_t deadline_ms)
{
	fuse_ms = deadline_ms;
}

void shutdown_begin(bool reboot)
{
	reboots += reboot;
}

struct jail job_jail(const char *const *argv, uid_t user)
{
	return (struct jail){ .argv = argv, .user = user };
}

/* Every helper succeeds at once. */
void job_start(struct job *job, struct jail *jail)
{
	struct buf output = BUF_INIT(0);

	(void)jail;
	job->done(job, &output, &(struct error){ "" });
}

static void set_address(const char *address)
{
	snprintf(core.network.addresses[0].address, sizeof(core.network.addresses[0].address), "%s",
		 address);
	core.network.address_count = 1;
}

static void link_local_address_alone_confirms_nothing(void **state)
{
	static const struct plan plan = { .selftest.name = SELFTEST_TEMPLATE };
	static struct slot slot = { .state = SLOT_WARM, .stream_fd = -1, .door_fd = STDERR_FILENO };

	(void)state;
	setenv("kiln_trial", "60", 1);
	setenv("kiln_slot", "b", 1);
	system_slots.paths = (struct slots_paths){ .boot = "boot" };
	core.pool.plan = &plan;
	list_init(&core.pool.roster.astir);
	core.ready = core.identity.trusts_ca = true;
	core.keeper.serving = core.broker.serving = true;
	core.gateways[0].serving = core.depot.serving = true;
	set_address("fe80::1/64");
	trial_begin();
	trial_heard_broker(&(struct drain_progress){ .listed = true });
	trial_tend(monotonic_ms());
	slot.template = core.pool.templates.selftest;
	list_append(&core.pool.roster.astir, &slot.node);
	trial_tend(monotonic_ms());
	assert_true(trial_is_open());

	set_address("192.0.2.7/24");
	trial_tend(monotonic_ms());
	assert_false(trial_is_open());
	assert_int_equal(system_slots.choice.last.outcome, UPDATE_CONFIRMED);
	watch_stop(&slot.lease);
	memset(&core, 0, sizeof(core));
	unsetenv("kiln_slot");
}

static void it_waits_for_a_key_but_not_for_a_state_that_will_not_mount(void **state)
{
	uint64_t start_ms = monotonic_ms();

	(void)state;
	setenv("kiln_trial", "60", 1);
	trial_begin();
	core.state.locked = true;
	trial_tend(start_ms);
	assert_int_equal(fuse_ms, start_ms + UPDATE_UNLOCK_MAX_S * 1000ULL + TRIAL_GRACE_MS);
	trial_tend(start_ms + 10 * MINUTE_MS);
	assert_int_equal(reboots, 0);

	fail(&core.unfit, 0, "open the disk with dm-crypt: No such device");
	trial_tend(start_ms + 10 * MINUTE_MS + 1);
	assert_int_equal(reboots, 0);
	trial_tend(start_ms + 11 * MINUTE_MS);
	assert_int_equal(reboots, 1);
}

static void it_waits_an_hour_for_the_key(void **state)
{
	uint64_t start_ms = monotonic_ms();

	(void)state;
	memset(&core, 0, sizeof(core));
	reboots = 0;
	setenv("kiln_trial", "60", 1);
	trial_begin();
	trial_tend(start_ms);
	core.state.locked = true;
	trial_tend(start_ms);
	assert_int_equal(trial_tend(start_ms + 60 * MINUTE_MS - 1), start_ms + 60 * MINUTE_MS);
	assert_int_equal(reboots, 0);
	trial_tend(start_ms + 60 * MINUTE_MS);
	assert_int_equal(reboots, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(link_local_address_alone_confirms_nothing),
		cmocka_unit_test(it_waits_for_a_key_but_not_for_a_state_that_will_not_mount),
		cmocka_unit_test(it_waits_an_hour_for_the_key),
	};

	return loop_init(&(struct error){ "" }) ?: cmocka_run_group_tests(tests, NULL, NULL);
}
