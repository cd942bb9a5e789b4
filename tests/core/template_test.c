/* How the templates follow one plan after another. */
#include "supervisor/core/pool/template.h"

#include <stdio.h>

#include "tests/support/test.h"

static struct templates all;
static struct plan plans[2];
static struct error err;

/* A template for each letter; a capital is the same template at another size. */
static struct plan *plan_of(const char *letters)
{
	static int turn;
	struct plan *plan = &plans[turn ^= 1];

	memset(plan, 0, sizeof(*plan));
	for (; *letters; letters++) {
		struct template_plan *t = &plan->templates[plan->template_count++];

		t->name[0] = (char)(*letters | 0x20);
		t->spec.cpus = t->name[0] == *letters ? 1 : 2;
	}
	snprintf(plan->selftest.name, sizeof(plan->selftest.name), SELFTEST_TEMPLATE);
	return plan;
}

static int start_ready(void **state)
{
	(void)state;
	memset(&all, 0, sizeof(all));
	templates_set_plan(&all, plan_of("abc"));
	for (uint32_t i = 0; i < all.count; i++)
		all.at[i].stage = STAGE_READY;
	return 0;
}

static void assert_at(uint32_t index, const char *name, enum template_stage stage)
{
	assert_string_equal(all.at[index].plan->name, name);
	assert_int_equal(all.at[index].stage, stage);
}

static void indices_hold_and_only_what_changed_starts_over(void **state)
{
	struct plan *next = plan_of("dCa");

	(void)state;
	next->templates[2].warm = 3;
	templates_set_plan(&all, next);
	assert_at(0, "a", STAGE_READY);
	assert_int_equal(all.at[0].plan->warm, 3);
	assert_at(1, "", STAGE_UNUSED);
	assert_at(2, "c", STAGE_UNKNOWN);
	assert_at(3, "d", STAGE_UNKNOWN);

	templates_set_plan(&all, plan_of("aCde"));
	assert_at(1, "e", STAGE_UNKNOWN);
	assert_int_equal(all.count, 4);
}

static void bake_of_a_changed_template_is_forgotten(void **state)
{
	(void)state;
	all.in_store = &all.at[0];
	all.at[0].stage = STAGE_BAKING;
	templates_set_plan(&all, plan_of("aBc"));
	assert_ptr_equal(all.in_store, &all.at[0]);

	templates_set_plan(&all, plan_of("ABc"));
	assert_null(all.in_store);
	template_slot_done(&all, &all.at[0], VMM_BAKE, "killed");
	assert_at(0, "a", STAGE_UNKNOWN);
}

static void old_and_new_together_must_fit(void **state)
{
	struct plan *next = plan_of("");

	(void)state;
	while (next->template_count < TEMPLATES_MAX - 3) {
		snprintf(next->templates[next->template_count].name, TEMPLATE_NAME_SIZE, "t%u",
			 next->template_count);
		next->template_count++;
	}
	assert_int_equal(templates_have_room(&all, next, &err), 0);
	next->templates[next->template_count++].name[0] = 'a';
	assert_int_equal(templates_have_room(&all, next, &err), 0);
	next->templates[next->template_count++].name[0] = 'z';
	assert_int_equal(templates_have_room(&all, next, &err), -E2BIG);
	assert_contains(err.text, "over 64");
}

static void selftest_is_baked_afresh_one_at_a_time_and_goes_away(void **state)
{
	const struct plan *plan = plan_of("abc");

	(void)state;
	assert_int_equal(templates_begin_selftest(&all, plan, &err), 0);
	assert_at(3, SELFTEST_TEMPLATE, STAGE_UNKNOWN);
	assert_true(all.at[3].bake_suspect);
	assert_int_equal(templates_begin_selftest(&all, plan, &err), -EBUSY);

	all.at[3].stage = STAGE_READY;
	all.store.child.pid = 1; /* so that no sweep starts */
	assert_int_equal(templates_tend(&all, all.selftest_until_ms - 1), all.selftest_until_ms);
	assert_at(3, SELFTEST_TEMPLATE, STAGE_READY);
	templates_tend(&all, all.selftest_until_ms);
	assert_at(3, "", STAGE_UNUSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(indices_hold_and_only_what_changed_starts_over, start_ready),
		cmocka_unit_test_setup(bake_of_a_changed_template_is_forgotten, start_ready),
		cmocka_unit_test_setup(old_and_new_together_must_fit, start_ready),
		cmocka_unit_test_setup(selftest_is_baked_afresh_one_at_a_time_and_goes_away,
				       start_ready),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
