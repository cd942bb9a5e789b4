/*
 * Requests, answers, failures and restarts in a random order. Whatever the order, nothing is lost that
 * nobody ended, nothing comes back that was said to be gone, and all is answered and let go.
 */
#include "tests/broker/scenery.h"

#define ROUNDS 150
#define STEPS 60
#define BOXES 3
#define QUESTIONS (2 * STEPS)

static struct box {
	char id[SANDBOX_ID_SIZE];
	bool may_be_gone, must_be_gone;
} boxes[BOXES];

static struct question {
	uint64_t id;
	struct box *box;
	enum {
		ASKED_OTHER,
		ASKED_KILL,
		ASKED_FOR_FORKS,
		ASKED_ERASE
	} kind;
	bool open;
} questions[QUESTIONS];

static size_t question_count;
static char for_forks[ITEM_ID_SIZE];
static int outcomes[BROKER_MSG_TYPES];

static void take_answers(void)
{
	while (hear() == 0) {
		struct question *q = questions;
		struct stored stored;

		while (q->id != answer.id)
			assert_true(++q < questions + question_count);
		/* An erasure also tells a gateway that its hold on a passing checkpoint is over. */
		assert_true(q->open || q->kind == ASKED_FOR_FORKS);
		q->open = false;
		outcomes[answer.type]++;
		if (answer.type == BROKER_REFUSAL)
			continue;
		q->box->must_be_gone |= q->kind == ASKED_KILL;
		for (size_t i = 0; q->kind == ASKED_ERASE && i < BOXES; i++)
			boxes[i].must_be_gone = true;
		if (q->kind == ASKED_FOR_FORKS &&
		    wire_decode(stored_fields, &stored, answer.page.records) == 0)
			strcpy(for_forks, stored.id);
	}
}

static void ask_anything(void)
{
	static const enum sandbox_action uses[] = { USE_CONNECT, USE_CONNECT, USE_EXEC, USE_TIMEOUT,
						    USE_NETWORK_SET };
	static const enum storage_action actions[] = { STORAGE_PAUSE,	 STORAGE_PAUSE,
						       STORAGE_PAUSE,	 STORAGE_ROLLBACK,
						       STORAGE_ROLLBACK, STORAGE_CHECKPOINT,
						       STORAGE_REMOVE,	 STORAGE_RETAIN };
	struct question *q = &questions[question_count++];
	struct box *box = &boxes[random_below(BOXES)];
	struct storage_request r = { actions[random_below(ARRAY_LEN(actions))],
				     .kind = ITEM_CHECKPOINT, .replace = true };
	uint32_t dice = random_below(100);

	*q = (struct question){ last_id + 1, box, ASKED_OTHER, true };
	strcpy(r.name, box->id);
	if (dice < 1) {
		q->kind = ASKED_ERASE;
		for (size_t i = 0; i < BOXES; i++)
			boxes[i].may_be_gone = true;
		ask_storage("", (struct storage_request){ STORAGE_ERASE, .tenant = "acme" });
	} else if (dice < 4) {
		q->kind = ASKED_KILL;
		box->may_be_gone = true;
		use(box->id, USE_KILL);
	} else if (dice < 10) {
		q->kind = ASKED_FOR_FORKS;
		ask_for_forks(box->id);
	} else if (dice < 16 && ids_made < SERIALS / 2) {
		ask_about("", STORAGE_FORK, for_forks);
	} else if (dice < 50) {
		use(box->id, uses[random_below(ARRAY_LEN(uses))]);
	} else {
		ask_storage(box->id, r);
	}
}

static void forget_questions(void)
{
	for (size_t i = 0; i < question_count; i++)
		questions[i].open = false;
}

/* Each that is open is whole or absent. A vmm may not have heard that its save is whole. */
static void cut_errands_short(void)
{
	for (struct kept_item *e = errands.at; e < errands.at + errands.count; e++) {
		uint32_t dice = random_below(3);

		if (dice == 0)
			carry_out(e);
		else if (dice == 1 && e->m.type == DEPOT_SAVE)
			store_item(&e->m);
	}
}

static void notice_exits(void)
{
	for (uint64_t serial = 1; serial < SERIALS; serial++)
		if (core.records[serial].count > 0 && !vmm_lives(serial))
			core_notices_exit(serial);
}

/* It is lost only if its save was gone, or on its way out. */
static void crash_vmm(struct box *box)
{
	const struct kept_item *save = paused_on_disk(box->id);
	uint64_t serial = slot_of(box->id);

	if (!serial)
		return;
	box->may_be_gone |= !save;
	for (size_t i = 0; save && i < errands.count; i++)
		box->may_be_gone |= errands.at[i].m.type == DEPOT_REMOVE &&
				    strcmp(errands.at[i].m.item.id, save->m.item.id) == 0;
	vmm_exits(serial);
}

static void break_something(void)
{
	struct question *q = &questions[random_below(QUESTIONS) % MAX(question_count, (size_t)1)];
	uint32_t dice = random_below(10);

	if (dice < 3) {
		cut_errands_short();
		if (dice == 0)
			forget_questions();
		(dice == 0 ? broker_dies : depot_dies)();
	} else if (dice < 4) {
		forget_questions();
		link_gateway();
	} else if (dice < 5) {
		crash_vmm(&boxes[random_below(BOXES)]);
	} else if (dice < 7 && question_count > 0 && q->open) {
		q->open = false;
		hang_up(q->id);
	} else if (dice < 9 && errands.count > 0) {
		depot_answers(&errands.at[random_below(errands.count)], DEPOT_BROKEN);
	} else if (core.revival_count > 0) {
		core_revives("it broke");
	}
}

/* A save that is passing goes with its depot, even if core was about to open it. */
static void revive_next(void)
{
	core_revives(on_disk(core.revivals->save) ? NULL : "its files are missing");
}

static void step(void)
{
	uint32_t dice = random_below(100);

	if (dice < 30)
		ask_anything();
	else if (dice < 42)
		break_something();
	else if (dice < 46)
		wait_ms(random_below(10) ? random_below(20000) : LIFE_MS);
	else if (dice < 54)
		notice_exits();
	else if (dice < 66 && core.revival_count > 0)
		revive_next();
	else if (!broker.catalog.listed)
		depot_lists();
	else if (errands.count > 0)
		depot_answers(&errands.at[random_below(errands.count)], SUCCESS);
	turn();
	take_answers();
}

static void come_to_rest(void)
{
	if (!broker.catalog.listed)
		depot_lists();
	for (int i = 0; notice_exits(), take_answers(), broker.changes.count + broker.later.count;
	     i++) {
		assert_true(i < 1000);
		if (core.revival_count > 0)
			revive_next();
		else if (errands.count > 0)
			depot_does_all();
		else
			wait_ms(30000);
	}
}

static void check_box(const struct box *box)
{
	bool gone = !slot_of(box->id) && !paused_on_disk(box->id);

	assert_true(gone ? box->may_be_gone : !box->must_be_gone);
	assert_state(box->id, gone ? "gone" : slot_of(box->id) ? "running" : "paused");
}

static void play_round(void)
{
	question_count = ids_made = 0;
	order.lifecycle = (struct lifecycle){ TIMEOUT_PAUSE, .auto_resume = true };
	allow("a.test");
	for (size_t i = 0; i < BOXES; i++) {
		if (i == BOXES - 1)
			mount_new_volume(VOLUME_WRITABLE);

		struct sandbox_record made = create();

		boxes[i] = (struct box){ .may_be_gone = false };
		strcpy(boxes[i].id, made.id);
		if (mounts.count == 0)
			checkpoint(boxes[i].id, boxes[i].id);
	}
	for (int i = 0; i < STEPS; i++)
		step();
	come_to_rest();
	for (size_t i = 0; i < question_count; i++)
		assert_false(questions[i].open);
	for (size_t i = 0; i < BOXES; i++)
		check_box(&boxes[i]);
	assert_int_equal(broker.catalog.count, disk.count);
	for (size_t i = 0; i < disk.count; i++)
		assert_true(!disk.at[i].m.passing &&
			    entry_is_shown(catalog_get(&broker, disk.at[i].m.item.id)));
}

static void no_order_of_events_loses_revives_or_leaks_anything(void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		assert_int_equal(start_scene(state), 0);
		play_round();
		assert_int_equal(stop_scene(state), 0);
	}
	assert_true(outcomes[BROKER_SANDBOX] > ROUNDS && outcomes[BROKER_STORED] > ROUNDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_order_of_events_loses_revives_or_leaks_anything),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
