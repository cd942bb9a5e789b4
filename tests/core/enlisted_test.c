/* Users' templates in the pool. No process is started: the tests play the vmms and kiln-store. */
#include <fcntl.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/linux/sealed.h"
#include "lib/msg/store.h"
#include "supervisor/core/pool/pool.h"
#include "tests/core/stand_ins.h"
#include "tests/support/faults.h"
#include "tests/support/test.h"

#define pool_test(name) cmocka_unit_test_setup_teardown(name, start, stop)
#define FIRST TEMPLATES_MAX
#define COST (81 * MIB + MIB / 2)
#define VMMS 64

static struct pool pool;
static struct plan plan;
static const struct service_kind broker_kind = { .name = "broker" };
static struct service broker;
static struct core_msg heard;
static int far_end, vmm_ends[VMMS];
static struct channel_fds lent[VMMS];

int jail_start(struct jail *jail, struct error *err)
{
	(void)err;
	if (jail->user >= USER_FIRST_VMM) {
		close_fd(&vmm_ends[jail->user - USER_FIRST_VMM]);
		vmm_ends[jail->user - USER_FIRST_VMM] = dup(jail->fds[VMM_FD_CORE]);
	}
	return NO_PID;
}

/* Until nothing more is due. What was killed is reaped. */
static void tend(void)
{
	for (bool again = true; again;) {
		again = pool_tend(&pool, now_ms) <= now_ms;
		for (struct slot *slot = pool.slots; slot < pool.slots + VMMS; slot++) {
			if (slot->roster && slot->state == SLOT_ENDING) {
				exits(&slot->vmm);
				again = true;
			}
		}
	}
}

static void say(struct core_msg m)
{
	assert_true(pool_heard(&pool, &m, &(struct channel_fds){ .count = 0 }));
	tend();
}

static int start(void **state)
{
	int ends[2];

	(void)state;
	assert_int_equal(channel_pair(ends), 0);
	broker = (struct service){ .kind = &broker_kind, .channel.fd = ends[0], .serving = true };
	far_end = ends[1];
	now_ms = 1;
	memset(vmm_ends, -1, sizeof(vmm_ends));
	memset(&pool, 0, sizeof(pool));
	pool_init(&pool, 0, &broker, &(struct error){ "" });
	plan = (struct plan){ .pool_bytes = 10 * COST,
			      .template_count = 1,
			      .templates = { { "tiny", .snapshot = true,
					       .spec = { 1, 64 * MIB, GIB, {}, {}, {} } } } };
	pool_set_plan(&pool, &plan, 1);
	pool.templates.at[0].stage = STAGE_READY;
	pool.templates.sweep_due = false;
	return 0;
}

static int stop(void **state)
{
	(void)state;
	pool_broker_ended(&pool);
	pool_close(&pool);
	for (size_t i = 0; i < VMMS; i++) {
		if (pool.slots[i].roster)
			slot_end(&pool.slots[i]);
		channel_fds_done(&lent[i]);
	}
	tend();
	for (size_t i = 0; i < FINDS_MAX; i++)
		if (job_running(&pool.enlisted.finds[i].job))
			exits(&pool.enlisted.finds[i].job.child);
	for (size_t i = 0; i < VMMS; i++)
		close_fd(&vmm_ends[i]);
	close(broker.channel.fd);
	return close(far_end);
}

static struct template *at(uint32_t index)
{
	return &pool.templates.at[index];
}

static void enlist(uint32_t index, uint64_t token, uint32_t party, uint32_t warm)
{
	say((struct core_msg){ CORE_ENLIST, .enlistment = { index, token, party, warm, "item",
							    .spec = plan.templates[0].spec } });
}

static void store_answers(struct store_turn *turns, size_t count, uint32_t index, bool found)
{
	cleanup_buf struct buf bytes = BUF_INIT(ERROR_SIZE);
	struct store_answer answer = { .found = found };

	while (count > 0 && turns[count - 1].template != at(index))
		count--;
	assert_true(count > 0);
	memset(answer.key, 'a', DIGEST_SIZE - 1);
	assert_int_equal(wire_encode(store_answer_fields, &answer, &bytes), 0);
	assert_int_equal(write_all(turns[count - 1].job.output_fd, bytes.data, bytes.len), 0);
	exits(&turns[count - 1].job.child);
	tend();
}

static void found(uint32_t index, bool has_bake)
{
	store_answers(pool.enlisted.finds, FINDS_MAX, index, has_bake);
}

/* Its one slot that is being made, or NULL. */
static struct slot *warming(uint32_t index)
{
	for (struct slot *slot = pool.slots; slot < pool.slots + VMMS; slot++)
		if (slot->roster && slot->template == at(index) && slot->state == SLOT_WARMING)
			return slot;
	return NULL;
}

static struct slot *vmm_says(uint32_t index, enum vmm_msg_type type)
{
	const struct vmm_msg m = { type, .problem = "the guest's words" };
	struct slot *slot = warming(index);

	assert_non_null(slot);
	assert_int_equal(channel_send(vmm_ends[slot - pool.slots], vmm_msg_fields, &m, NULL), 0);
	if (type == VMM_SAVED)
		exits(&slot->vmm);
	else
		slot->channel.ready(&slot->channel);
	tend();
	return slot;
}

static void bake(uint32_t index)
{
	assert_int_equal(warming(index)->mode, VMM_BAKE);
	vmm_says(index, VMM_SAVED);
	store_answers(pool.enlisted.bakes, BAKE_TURNS_MAX, index, true);
}

static void expect(enum core_msg_type type, uint32_t index, uint64_t token)
{
	struct channel_fds fds;

	assert_int_equal(channel_receive(far_end, core_msg_fields, &heard, &fds), 0);
	assert_int_equal(heard.type, type);
	assert_int_equal(heard.slot.template, index);
	assert_int_equal(heard.slot.token, token);
	if (type == CORE_OFFER) {
		channel_fds_done(&lent[heard.slot.serial % SLOTS_MAX]);
		lent[heard.slot.serial % SLOTS_MAX] = fds;
	}
}

static void expect_silence(void)
{
	assert_int_equal(channel_receive(far_end, core_msg_fields, &heard, NULL), -EAGAIN);
}

static void queue(uint32_t count, uint32_t first, uint32_t second)
{
	say((struct core_msg){ CORE_QUEUE, .queue = { count, { first, second } } });
}

static const struct node_status *status(void)
{
	static struct node_status node;

	pool_status(&pool, &node);
	return &node;
}

static void is_baked_proved_and_offered_with_its_token_and_never_named(void **state)
{
	(void)state;
	enlist(FIRST + 3, 7, 0, 0);
	queue(1, FIRST + 3, 0);
	found(FIRST + 3, false);
	assert_int_equal(status()->enlisted_bytes, COST);
	bake(FIRST + 3);
	expect_silence();
	vmm_says(FIRST + 3, VMM_WARM);
	expect(CORE_ENLISTED, FIRST + 3, 7);
	assert_string_equal(heard.slot.why, "");
	expect(CORE_OFFER, FIRST + 3, 7);
	assert_int_equal(status()->template_count, 1);
	assert_int_equal(status()->enlisted[SLOT_WARM], 1);
	assert_true(pool.enlisted.bake_ended);
}

static void busy_sandboxes_outlast_their_entry_and_stay_counted(void **state)
{
	(void)state;
	for (uint64_t token = 1; token <= 10; token++) {
		enlist(FIRST, token, 0, 0);
		queue(1, FIRST, 0);
		found(FIRST, true);
		vmm_says(FIRST, VMM_WARM);
		expect(CORE_ENLISTED, FIRST, token);
		expect(CORE_OFFER, FIRST, token);
		say((struct core_msg){ CORE_TAKEN, .slot.serial = heard.slot.serial });
		now_ms += 2000;
	}
	say((struct core_msg){ CORE_DISMISS, .slot.template = FIRST });
	assert_int_equal(pool.enlisted.end, 0);
	assert_int_equal(status()->enlisted[SLOT_BUSY], 10);
	assert_int_equal(status()->enlisted_bytes, 10 * COST);
	assert_int_equal(status()->templates[0].slots[SLOT_BUSY], 0);
	queue(1, 0, 0);
	assert_null(warming(0));
	say((struct core_msg){ CORE_END, .slot.serial = heard.slot.serial });
	assert_non_null(warming(0));
}

static void failure_is_told_once_and_nothing_is_tried_again(void **state)
{
	(void)state;
	pool.templates.changed = false;
	enlist(FIRST, 1, 0, 2);
	found(FIRST, false);
	vmm_says(FIRST, VMM_FAILED);
	expect(CORE_ENLISTED, FIRST, 1);
	assert_string_equal(heard.slot.why, "the guest's words");
	assert_int_equal(pool_tend(&pool, now_ms += 3600000), NEVER);
	assert_int_equal(status()->reserved_bytes, 0);
	assert_true(enlisted_bake_is_over(&pool.enlisted, 1));
	assert_false(pool.templates.changed);
	expect_silence();
}

static void bake_that_does_not_restore_is_made_again_only_once(void **state)
{
	(void)state;
	enlist(FIRST, 1, 0, 1);
	found(FIRST, true);
	vmm_says(FIRST, VMM_FAILED);
	found(FIRST, true);
	bake(FIRST);
	vmm_says(FIRST, VMM_WARM);
	expect(CORE_ENLISTED, FIRST, 1);
	expect(CORE_OFFER, FIRST, 1);
	enlist(FIRST, 1, 0, 2);
	for (int i = 0; i < 5; i++) {
		expect_silence();
		now_ms += 10000;
		tend();
		vmm_says(FIRST, VMM_FAILED);
	}
	expect(CORE_ENLISTED, FIRST, 1);
	assert_string_equal(heard.slot.why, "the guest's words");
}

static void hanging_bakes_hold_up_neither_another_party_nor_anything_else(void **state)
{
	(void)state;
	for (uint32_t i = 0; i < 4; i++) {
		enlist(FIRST + i, i + 1, (uint32_t[]){ 1, 1, 2, 3 }[i], 0);
		found(FIRST + i, false);
	}
	assert_true(warming(FIRST) && !warming(FIRST + 1) && warming(FIRST + 2));
	assert_null(warming(FIRST + 3));
	assert_false(enlisted_bake_is_over(&pool.enlisted, 1));

	now_ms += 3000;
	pool.templates.at[0].stage = STAGE_BAKING;
	enlist(FIRST + 4, 5, 1, 0);
	found(FIRST + 4, true);
	assert_int_equal(warming(0)->mode, VMM_BAKE);
	assert_int_equal(warming(FIRST + 4)->mode, VMM_RESTORE);

	now_ms += 3000;
	say((struct core_msg){ CORE_DISMISS, .slot.template = FIRST });
	assert_non_null(warming(FIRST + 1));
	now_ms += 300000;
	tend();
	expect(CORE_ENLISTED, FIRST + 2, 3);
	assert_contains(heard.slot.why, "not ready in 5 minutes");
}

static void bake_that_nobody_waits_for_lets_requests_pass(void **state)
{
	struct core_msg large = { CORE_ENLIST,
				  .enlistment = { FIRST, 1, .item = "item",
						  .spec = { 1, 512 * MIB, GIB, {}, {}, {} } } };

	(void)state;
	pool.roster.resting_bytes = 8 * COST;
	say(large);
	found(FIRST, false);
	queue(2, FIRST, 0);
	assert_null(warming(0));
	queue(1, 0, 0);
	assert_true(warming(0) && !warming(FIRST));
	pool.roster.resting_bytes = 0;
	tend();
	assert_non_null(warming(FIRST));
}

static void new_plan_keeps_them_and_gives_them_what_warm_slots_it_leaves(void **state)
{
	(void)state;
	enlist(FIRST, 1, 0, 3);
	found(FIRST, true);
	for (int i = 0; i < 3; i++)
		vmm_says(FIRST, VMM_WARM);
	assert_int_equal(status()->enlisted[SLOT_WARM], 3);
	plan.templates[0].warm = 8;
	pool_set_plan(&pool, &plan, 1);
	pool.templates.sweep_due = false;
	tend();
	assert_int_equal(at(FIRST)->stage, STAGE_READY);

	uint32_t leaving = 0;

	for (size_t i = 0; i < VMMS; i++)
		leaving += pool.slots[i].roster && pool.slots[i].leaving;
	assert_int_equal(leaving, 1);
}

static void bake_is_shared_within_a_party_only(void **state)
{
	struct buf descriptions[3];

	(void)state;
	for (uint32_t i = 0; i < 3; i++) {
		struct jail jail;

		enlist(FIRST + i, i + 1, 1 + i / 2, 0);
		assert_int_equal(template_describe(&pool.templates, at(FIRST + i), &jail, NULL), 0);
		descriptions[i] = BUF_INIT(KIB);
		assert_int_equal(sealed_read(jail.fds[STDIN_FILENO], &descriptions[i]), 0);
		close(jail.fds[STDIN_FILENO]);
	}
	assert_true(span_equal(buf_span(&descriptions[0]), buf_span(&descriptions[1])));
	assert_false(span_equal(buf_span(&descriptions[0]), buf_span(&descriptions[2])));
	for (size_t i = 0; i < 3; i++)
		buf_done(&descriptions[i]);
}

static void end_of_the_broker_leaves_nothing(void **state)
{
	(void)state;
	enlist(FIRST, 1, 1, 1);
	found(FIRST, true);
	vmm_says(FIRST, VMM_WARM);
	enlist(FIRST + 1, 2, 1, 0);
	found(FIRST + 1, false);
	enlist(FIRST + 2, 3, 1, 0);
	assert_int_equal(status()->reserved_bytes, 2 * COST);
	pool_broker_ended(&pool);
	tend();
	assert_int_equal(status()->reserved_bytes, 0);
	assert_int_equal(pool.enlisted.end, 0);

	/* The store's answer for the last is not taken for the next at its index. */
	enlist(FIRST + 2, 1, 1, 0);
	exits(&pool.enlisted.finds[0].job.child);
	assert_int_equal(at(FIRST + 2)->stage, STAGE_FINDING);
}

/* As the vmms and kiln-store, for whatever has been started. Returns whether a slot was offered. */
static bool bring_up(uint32_t index)
{
	struct channel_fds fds;
	bool offered = false;

	for (size_t i = 0; i < FINDS_MAX; i++)
		if (job_running(&pool.enlisted.finds[i].job))
			found(index, true);
	if (warming(index))
		vmm_says(index, VMM_WARM);
	while (channel_receive(far_end, core_msg_fields, &heard, &fds) == 0) {
		offered |= heard.type == CORE_OFFER;
		channel_fds_done(&fds);
	}
	return offered;
}

static void failed_call_keeps_no_memory_and_stops_no_later_slot(void **state)
{
	uint64_t token = 0;

	(void)state;
	SWEEP(FAULT_ANY) {
		for (int harmed = 1; harmed >= 0; harmed--) {
			if (harmed)
				faults_begin();
			enlist(FIRST, ++token, 0, 0);
			queue(1, FIRST, 0);

			bool offered = bring_up(FIRST);

			assert_true((faults_end() && harmed) || offered);
			pool_broker_ended(&pool);
			broker.serving = true;
			for (size_t i = 0; i < FINDS_MAX; i++)
				if (job_running(&pool.enlisted.finds[i].job))
					exits(&pool.enlisted.finds[i].job.child);
			tend();
			assert_int_equal(status()->reserved_bytes, 0);
			for (size_t i = 0; i < VMMS; i++)
				close_fd(&vmm_ends[i]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		pool_test(is_baked_proved_and_offered_with_its_token_and_never_named),
		pool_test(busy_sandboxes_outlast_their_entry_and_stay_counted),
		pool_test(failure_is_told_once_and_nothing_is_tried_again),
		pool_test(bake_that_does_not_restore_is_made_again_only_once),
		pool_test(hanging_bakes_hold_up_neither_another_party_nor_anything_else),
		pool_test(bake_that_nobody_waits_for_lets_requests_pass),
		pool_test(new_plan_keeps_them_and_gives_them_what_warm_slots_it_leaves),
		pool_test(bake_is_shared_within_a_party_only),
		pool_test(end_of_the_broker_leaves_nothing),
		pool_test(failed_call_keeps_no_memory_and_stops_no_later_slot),
	};

	return loop_init(&(struct error){ "" }) ?: cmocka_run_group_tests(tests, NULL, NULL);
}
