/* Volumes in the broker, with a scripted depot. Each test starts with one, called "data". */
#include "supervisor/broker/volume/volumes.h"

#include <fcntl.h>

#include "supervisor/broker/later.h"
#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/volume/claims.h"
#include "supervisor/broker/volume/tenures.h"
#include "tests/broker/stage.h"

#define LIFE_MS 600000

static int depot;
static struct depot_msg asked;
static struct stored data;
static struct vmm_msg knock;
static uint64_t last_id, generation;

static void turn(void)
{
	do
		tenures_hear(&broker);
	while (tend() == 0);
}

static void depot_says(const struct depot_msg *m, const struct channel_fds *fds)
{
	assert_int_equal(channel_send(depot, depot_msg_fields, m, fds), 0);
	depot_link_hear(&broker);
	turn();
}

static bool depot_is_idle(void)
{
	return poll(&(struct pollfd){ .fd = depot, .events = POLLIN }, 1, 0) == 0;
}

static void depot_does(enum depot_msg_type type)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };

	assert_int_equal(channel_receive(depot, depot_msg_fields, &asked, &fds), 0);
	assert_int_equal(asked.type, type);
	assert_int_equal(fds.count, type == DEPOT_COMMIT);

	cleanup_fds struct channel_fds image = { { open("/dev/null", O_RDONLY) }, 1 };
	struct depot_msg done = asked;

	generation += type == DEPOT_COMMIT || (type == DEPOT_OPEN && asked.access == ACCESS_WRITE);
	done.type = DEPOT_DONE;
	done.item.generation = generation;
	depot_says(&done, type == DEPOT_OPEN ? &image : NULL);
}

static void depot_opens(enum depot_access access)
{
	depot_does(DEPOT_OPEN);
	assert_int_equal(asked.access, access);
}

static uint64_t ask_storage(struct storage_request q)
{
	q.kind = ITEM_VOLUME;
	gateway_says(&(struct broker_msg){ BROKER_ASK_STORAGE, ++last_id, caller, .storage = q });
	return last_id;
}

static uint64_t ask_about(enum storage_action action)
{
	return ask_storage((struct storage_request){ action, .name = "data" });
}

static struct stored expect_stored(uint64_t id)
{
	struct stored stored;

	expect(BROKER_STORED, id);
	assert_int_equal(wire_decode(stored_fields, &stored, answer.page.records), 0);
	return stored;
}

static uint64_t ask_mounted(enum broker_msg_type type, enum volume_mode mode)
{
	struct broker_msg m = { type, ++last_id, caller, .order.life_ms = LIFE_MS,
				.mounts = { 1, { { "data", "/data", mode, "", 0 } } } };

	gateway_says(&m);
	return last_id;
}

/* The type of the next message at the slot's door, or -1. */
static int at_door(uint64_t serial)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	int r = channel_receive(core.slots[serial].fd[OFFER_FD_DOOR], vmm_msg_fields, &knock, &fds);

	return r < 0 ? -1 : (int)knock.type;
}

static void vmm_exits(uint64_t serial)
{
	close_fd(&core.slots[serial].fd[OFFER_FD_DOOR]);
	turn();
}

/* Returns the lease. */
static int expect_slot(uint64_t id, uint64_t serial, bool writable)
{
	expect(BROKER_GRANT, id);
	assert_int_equal(core.taken, serial);
	assert_string_equal(answer.mounts.at[0].id, data.id);
	assert_int_equal(answer.mounts.at[0].generation, generation);
	assert_int_equal(at_door(serial), VMM_ATTACH);
	assert_true(knock.attach.bay == 0 && knock.attach.writable == writable);
	return take_fd(&granted.fd[GRANT_FD_LEASE]);
}

static int run_writer(uint64_t serial)
{
	offer(serial, BASE, false);
	ask_mounted(BROKER_ASK_RUN, VOLUME_WRITABLE);
	depot_opens(ACCESS_WRITE);
	return expect_slot(last_id, serial, true);
}

static int start_helper(uint64_t serial, enum storage_action action, enum depot_access access)
{
	offer(serial, TINY, false);
	ask_about(action);
	depot_opens(access);
	return expect_slot(last_id, serial, action != STORAGE_READ);
}

static void create_writer(void)
{
	uint64_t id;

	offer(1, BASE, false);
	id = ask_mounted(BROKER_ASK_CREATE, VOLUME_WRITABLE);
	depot_opens(ACCESS_WRITE);
	assert_int_equal(hear(), 0);
	assert_int_equal(answer.mounts.count, 1);
	assert_int_equal(at_door(1), VMM_ATTACH);
	gateway_says(&(struct broker_msg){ BROKER_ASK_KEEP, ++last_id, .create_id = id });
	expect(BROKER_SANDBOX, last_id);
}

static uint64_t ask_kill(void)
{
	gateway_says(&(struct broker_msg){ BROKER_ASK_USE, ++last_id, caller,
					   .use = { USE_KILL, .pass.sandbox = "slot1" } });
	return last_id;
}

static void let_go(int lease)
{
	close(lease);
	turn();
}

static int start_with_volume(void **state)
{
	cleanup_fds struct channel_fds ends = { .count = 1 };

	if (start(state) < 0 || channel_pair(ends.fd) < 0)
		return -1;
	core.node.templates[BASE].memory_bytes = 96 * MIB;
	send_status(0);
	depot = ends.fd[1];
	generation = 1;
	core_says(&(struct core_msg){ .type = CORE_DEPOT }, &ends);
	depot_says(&(struct depot_msg){ .type = DEPOT_LISTED }, NULL);
	ask_about(STORAGE_MAKE_VOLUME);
	depot_does(DEPOT_MAKE_VOLUME);
	data = expect_stored(last_id);
	return 0;
}

static int stop_with_depot(void **state)
{
	close(depot);
	return stop(state);
}

static void volume_has_a_token_and_a_name_that_is_its_tenants_alone(void **state)
{
	(void)state;
	assert_true(looks_like_token(data.token) && data.size_bytes == VOLUME_BYTES_DEFAULT);
	assert_string_equal(logbook_last("action"), "volume.create");
	assert_string_equal(logbook_last("item"), data.id);
	expect_refusal(ask_about(STORAGE_MAKE_VOLUME), REFUSED_CONFLICT, false, "data already");
	strcpy(caller.tenant, "other");
	expect_refusal(ask_about(STORAGE_REMOVE), REFUSED_NO_VOLUME, false, "data");
	expect_refusal(ask_mounted(BROKER_ASK_RUN, VOLUME_READ_ONLY), REFUSED_NO_VOLUME, false,
		       "data");

	uint64_t first = ask_about(STORAGE_MAKE_VOLUME);

	expect_refusal(ask_about(STORAGE_MAKE_VOLUME), REFUSED_CONFLICT, false, "data already");
	depot_does(DEPOT_MAKE_VOLUME);

	struct stored theirs = expect_stored(first);

	assert_string_not_equal(theirs.token, data.token);
}

static void readers_share_a_volume_and_do_not_keep_it_from_going(void **state)
{
	int leases[2];

	(void)state;
	for (int i = 0; i < 2; i++) {
		offer(1 + i, BASE, false);
		ask_mounted(BROKER_ASK_RUN, i ? VOLUME_LAYERED : VOLUME_READ_ONLY);
		depot_opens(ACCESS_READ);
		leases[i] = expect_slot(last_id, 1 + i, false);
		assert_int_equal(answer.grant.start, START_WARM);
	}
	ask_about(STORAGE_REMOVE);
	depot_does(DEPOT_REMOVE);
	assert_int_equal(expect_stored(last_id).size_bytes, data.size_bytes);
	close(leases[0]);
	close(leases[1]);
	assert_true(lease_is_closed(1) && lease_is_closed(2));
}

static void second_writer_is_told_of_the_first_and_costs_no_slot(void **state)
{
	(void)state;
	create_writer();
	offer(2, BASE, false);
	expect_refusal(ask_mounted(BROKER_ASK_CREATE, VOLUME_WRITABLE), REFUSED_CONFLICT, false,
		       "running sandbox slot1");
	expect_refusal(ask_about(STORAGE_PUSH), REFUSED_CONFLICT, false, "slot1");
	expect_refusal(ask_about(STORAGE_REMOVE), REFUSED_CONFLICT, false, "slot1");
	assert_true(depot_is_idle() && !lease_is_closed(2) && at_door(2) < 0);
	ask_mounted(BROKER_ASK_RUN, VOLUME_READ_ONLY);
	depot_opens(ACCESS_READ);
	close(expect_slot(last_id, 2, false));
}

static void kill_is_answered_once_the_guest_has_finished(void **state)
{
	(void)state;
	create_writer();

	uint64_t kill = ask_kill(), next = ask_mounted(BROKER_ASK_RUN, VOLUME_WRITABLE);

	assert_int_equal(at_door(1), VMM_FINISH);
	pass_time(FREEZE_MAX_MS - 1);
	assert_true(hear() == -EAGAIN && core.ended == 0 && depot_is_idle());
	vmm_exits(1);
	expect(BROKER_SANDBOX, kill);
	assert_true(core.ended == 1 && !answer.sandbox.access_token[0]);
	offer(2, BASE, false);
	depot_opens(ACCESS_WRITE);
	close(expect_slot(next, 2, true));
}

static void guest_that_never_finishes_is_ended_all_the_same(void **state)
{
	(void)state;
	create_writer();
	pass_time(LIFE_MS);
	assert_string_equal(logbook_last("action"), "expire");
	assert_true(at_door(1) == VMM_FINISH && core.ended == 0);
	pass_time(FREEZE_MAX_MS);
	assert_true(core.ended == 1 && hear() == -EAGAIN);
}

static void run_finishes_when_its_lease_closes_and_a_reader_waits_for_that(void **state)
{
	int lease = run_writer(1);
	uint64_t second = ask_mounted(BROKER_ASK_RUN, VOLUME_WRITABLE);

	(void)state;
	assert_int_equal(hear(), -EAGAIN);
	pass_time(RUN_GRACE_MS);
	expect_refusal(second, REFUSED_CONFLICT, false, "a run in the sandbox slot1");
	close(lease);
	ask_mounted(BROKER_ASK_RUN, VOLUME_READ_ONLY);
	assert_true(at_door(1) == VMM_FINISH && !lease_is_closed(1) && depot_is_idle());
	vmm_exits(1);
	assert_true(lease_is_closed(1));
	depot_opens(ACCESS_READ);
}

static void run_outlives_the_broker(void **state)
{
	int lease = run_writer(1), core_fd = broker.core_fd;

	(void)state;
	broker_done(&broker);
	broker_init(&broker, core_fd, &logbook);
	link_empty_depot();
	assert_false(lease_is_closed(1));
	close(lease);
	assert_true(lease_is_closed(1));
}

static void request_that_is_cancelled_lets_the_volume_go(void **state)
{
	(void)state;
	for (int queued = 0; queued < 2; queued++) {
		uint64_t id = ask_mounted(BROKER_ASK_CREATE, VOLUME_WRITABLE);

		if (queued)
			depot_opens(ACCESS_WRITE);
		assert_int_equal(core.queue.queue.count, queued);
		gateway_says(&(struct broker_msg){ .type = BROKER_CANCEL, .id = id });
		if (!queued)
			depot_opens(ACCESS_WRITE);
	}
	close(run_writer(1));
}

static void writes_share_a_helper_which_gives_way_to_a_sandbox(void **state)
{
	int first = start_helper(1, STORAGE_WRITE, ACCESS_WRITE);

	(void)state;
	assert_string_equal(logbook_last("action"), "volume.write");
	let_go(first);
	pass_time(HELPER_LINGER_MS - 1);
	expect(BROKER_GRANT, ask_about(STORAGE_WRITE));
	assert_true(at_door(1) == VMM_OPEN && answer.mounts.count == 1 && depot_is_idle());

	int second = take_fd(&granted.fd[GRANT_FD_LEASE]);

	ask_mounted(BROKER_ASK_RUN, VOLUME_WRITABLE);
	ask_about(STORAGE_WRITE);
	pass_time(10 * HELPER_LINGER_MS);
	assert_true(hear() == -EAGAIN && at_door(1) < 0);
	let_go(second);
	assert_int_equal(at_door(1), VMM_FINISH);
	vmm_exits(1);
	depot_opens(ACCESS_WRITE);
	assert_true(depot_is_idle() && core.queue.queue.templates[0] == BASE);
}

static void idle_helper_ends_and_a_full_one_makes_writes_wait(void **state)
{
	int leases[TENURE_USERS_MAX] = { start_helper(1, STORAGE_WRITE, ACCESS_WRITE) };

	(void)state;
	for (int i = 1; i < TENURE_USERS_MAX; i++) {
		expect(BROKER_GRANT, ask_about(STORAGE_WRITE));
		assert_int_equal(at_door(1), VMM_OPEN);
		leases[i] = take_fd(&granted.fd[GRANT_FD_LEASE]);
	}
	ask_about(STORAGE_WRITE);
	assert_int_equal(hear(), -EAGAIN);
	let_go(leases[0]);
	expect(BROKER_GRANT, last_id);
	assert_int_equal(at_door(1), VMM_OPEN);
	channel_fds_done(&granted);
	for (int i = 1; i < TENURE_USERS_MAX; i++)
		let_go(leases[i]);
	assert_int_equal(at_door(1), -1);
	pass_time(HELPER_LINGER_MS);
	assert_int_equal(at_door(1), VMM_FINISH);
}

static void contents_are_reached_through_the_running_writer(void **state)
{
	(void)state;
	create_writer();
	for (int action = STORAGE_READ; action <= STORAGE_WRITE; action++) {
		ask_about(action);
		assert_int_equal(hear(), 0);
		assert_true(answer.type == BROKER_GRANT && granted.count == 1);
		assert_true(answer.mounts.count == 0 && at_door(1) == VMM_OPEN && depot_is_idle());
		assert_string_equal(logbook_last("sandbox"), "slot1");
	}
}

static void stay(struct broker *b, struct change *c)
{
	(void)b;
	(void)c;
}

static void writer_that_is_being_paused_is_not_asked_for_contents(void **state)
{
	struct refusal obstacle;

	(void)state;
	create_writer();
	change_hold(change_new(&broker, sizeof(struct change), caller.tenant, NULL, stay,
			       &obstacle),
		    "slot1", true);
	expect_refusal(ask_about(STORAGE_WRITE), REFUSED_CONFLICT, false, "slot1");
	close(start_helper(2, STORAGE_READ, ACCESS_READ));
	assert_int_equal(at_door(1), -1);
}

static void stranger_needs_the_id_and_the_token(void **state)
{
	struct storage_request q = { STORAGE_READ, CALLER_ANONYMOUS, .name = "data" };

	(void)state;
	strcpy(q.token, data.token);
	expect_refusal(ask_storage(q), REFUSED_NO_VOLUME, false, "data");
	strcpy(q.name, data.id);
	q.token[0] ^= 1;
	expect_refusal(ask_storage(q), REFUSED_BAD_TOKEN, false, "not this volume's");
	q.token[0] = '\0';
	expect_refusal(ask_storage(q), REFUSED_BAD_TOKEN, false, "needs the volume's token");
	assert_int_equal(broker.strangers.used, 3);
	strcpy(q.token, data.token);
	q.action = STORAGE_PUSH;
	expect_refusal(ask_storage(q), REFUSED_BAD_TOKEN, false, "API key");
	q.action = STORAGE_READ;
	offer(1, TINY, false);
	ask_storage(q);
	depot_opens(ACCESS_READ);
	close(expect_slot(last_id, 1, false));
	assert_string_equal(logbook_last("caller"), "anonymous");
}

static void push_is_committed_once_by_its_tenant_while_it_lasts(void **state)
{
	int lease = start_helper(1, STORAGE_PUSH, ACCESS_DRAFT);
	struct storage_request commit = { STORAGE_COMMIT, .push_id = last_id };

	(void)state;
	strcpy(caller.tenant, "other");
	expect_refusal(ask_storage(commit), REFUSED_NOT_READY, true, "cut off");
	strcpy(caller.tenant, "acme");
	ask_storage(commit);
	depot_does(DEPOT_COMMIT);
	assert_true(asked.item.generation == 1 && expect_stored(last_id).generation == 2);
	expect_refusal(ask_storage(commit), REFUSED_NOT_READY, true, "cut off");
	let_go(lease);
	assert_true(lease_is_closed(1) && at_door(1) < 0);

	lease = start_helper(2, STORAGE_PUSH, ACCESS_DRAFT);
	commit.push_id = last_id;
	let_go(lease);
	expect_refusal(ask_storage(commit), REFUSED_NOT_READY, true, "cut off");

	ask_storage((struct storage_request){ STORAGE_PUSH, .name = "data", .generation = 1 });
	depot_opens(ACCESS_DRAFT);
	expect_refusal(last_id, REFUSED_CONFLICT, false, "generation 2, not 1");
}

static void wait_for_a_push_has_an_end(void **state)
{
	cleanup_close int lease = start_helper(1, STORAGE_PUSH, ACCESS_DRAFT);

	(void)state;
	ask_about(STORAGE_PUSH);
	pass_time(LATER_MAX_MS - 1000);
	assert_true(lease >= 0 && hear() == -EAGAIN);
	pass_time(1000);
	expect_refusal(last_id, REFUSED_CONFLICT, false, "another request still has it");
}

static void low_disk_takes_no_new_work_but_can_be_emptied(void **state)
{
	(void)state;
	core.node.state.bytes = GIB;
	core.node.state.free_bytes = STATE_LOW_BYTES - 1;
	send_status(0);
	offer(1, BASE, false);
	ask(BROKER_ASK_RUN, ++last_id, "");
	expect_refusal(last_id, REFUSED_DISK_FULL, false, "state disk is full");
	expect_refusal(ask_mounted(BROKER_ASK_CREATE, VOLUME_READ_ONLY), REFUSED_DISK_FULL, false,
		       "full");
	expect_refusal(ask_about(STORAGE_WRITE), REFUSED_DISK_FULL, false, "full");
	close(start_helper(2, STORAGE_READ, ACCESS_READ));
	ask_about(STORAGE_REMOVE);
	depot_does(DEPOT_REMOVE);
	expect_stored(last_id);
	core.node.state.free_bytes++;
	send_status(0);
	ask(BROKER_ASK_RUN, ++last_id, "");
	expect_grant(last_id, 1, START_WARM);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_with_volume, stop_with_depot)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(volume_has_a_token_and_a_name_that_is_its_tenants_alone),
		TEST(readers_share_a_volume_and_do_not_keep_it_from_going),
		TEST(second_writer_is_told_of_the_first_and_costs_no_slot),
		TEST(kill_is_answered_once_the_guest_has_finished),
		TEST(guest_that_never_finishes_is_ended_all_the_same),
		TEST(run_finishes_when_its_lease_closes_and_a_reader_waits_for_that),
		TEST(run_outlives_the_broker),
		TEST(request_that_is_cancelled_lets_the_volume_go),
		TEST(writes_share_a_helper_which_gives_way_to_a_sandbox),
		TEST(idle_helper_ends_and_a_full_one_makes_writes_wait),
		TEST(contents_are_reached_through_the_running_writer),
		TEST(writer_that_is_being_paused_is_not_asked_for_contents),
		TEST(stranger_needs_the_id_and_the_token),
		TEST(push_is_committed_once_by_its_tenant_while_it_lasts),
		TEST(wait_for_a_push_has_an_end),
		TEST(low_disk_takes_no_new_work_but_can_be_emptied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
