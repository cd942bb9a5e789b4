/* Runs and creates that name a user's template. */
#include "tests/broker/yard.h"

#define TAG "a-tag-so-long-that-the-reference-does-not-fit-in-a-name-at-all"

static uint64_t ask_for(const char *reference)
{
	strcpy(order.template, reference);
	return ask_create();
}

static void offer_last(void)
{
	offer(free_serial(""), last_enlisted(), false);
}

/* Built, and so long ago that core has forgotten it. */
static void build_cold(struct span tags)
{
	build_template("app", tags, "one");
	wait_ms(POST_READY_MS);
	assert_int_equal(core.enlisted[0].token, 0);
}

static void create_waits_for_the_bake_and_its_record_has_the_bare_name(void **state)
{
	(void)state;
	build_cold(STRINGS(TAG));
	expect_no(ask_for("app"), REFUSED_NO_TEMPLATE, "no tag or version \"default\"");

	uint64_t id = ask_for("app:" TAG);

	assert_int_equal(core.queue.queue.templates[0], last_enlisted());
	wait_ms(TIMEOUT_MS + 1000);
	bake_ends("");
	offer_last();
	assert_string_equal(logbook_last("template"), "app:" TAG);
	assert_string_equal(logbook_last("item"), core.enlisted[0].item);

	const struct sandbox_record record = keep_created(id);

	assert_string_equal(record.template, "app");
	assert_int_equal(record.disk_bytes, TEMPLATE_DISK_DEFAULT);
}

static void refused_request_enlists_nothing_and_tells_of_no_other_tenant(void **state)
{
	(void)state;
	build_cold(NO_TAGS);

	int before = core.enlistments;

	order.cpus = 2;
	expect_no(ask_for("app"), REFUSED_NOT_SUPPORTED, "app has cpuCount 1");
	order.cpus = 0;
	expect_no(ask_for("app:other"), REFUSED_NO_TEMPLATE, "other");
	act_as("rival", "client");
	expect_no(ask_for("app"), REFUSED_NO_TEMPLATE, "this node has base, tiny");
	assert_int_equal(core.enlistments, before);
	assert_null(broker.posts.at[0]);
	act_as("acme", "client");
	ask_for("app");
	assert_int_equal(core.enlistments, before + 1);
}

static void failure_answers_for_a_while_and_then_a_request_has_it_tried_again(void **state)
{
	(void)state;
	build_cold(NO_TAGS);

	uint64_t id = ask_for("app");
	int before = core.enlistments;

	bake_ends("its words");
	expect_no(id, REFUSED_NOT_READY, "the template app failed: its words");
	wait_ms(POST_FAILED_MS - 1);
	expect_no(ask_for("app"), REFUSED_NOT_READY, "its words");
	wait_ms(LONG_MS);
	assert_int_equal(core.enlistments, before);
	id = ask_for("app");
	offer_last();
	keep_created(id);
}

static void bake_goes_on_for_a_client_that_was_told_to_try_again(void **state)
{
	(void)state;
	build_cold(NO_TAGS);

	uint64_t id = ask_for("app");

	wait_ms(QUEUE_TIMEOUT_MAX_MS);
	expect_no(id, REFUSED_NOT_READY, "app is still baking");
	wait_ms(POST_BAKING_MS - 1);
	assert_int_not_equal(core.enlisted[0].token, 0);
}

static void removal_refuses_those_that_wait(void **state)
{
	(void)state;
	build_cold(NO_TAGS);

	uint64_t id = ask_for("app");
	uint64_t removal = played(ask_named(TEMPLATE_REMOVE, "app", NO_TAGS));

	expect_no(id, REFUSED_NOT_READY, "app was replaced or removed");
	expect_with(BROKER_TEMPLATES, removal, 0);
	assert_true(core.queue.queue.count == 0 && core.enlisted[0].token == 0);
}

static void own_checkpoint_comes_before_a_shared_template_of_its_name(void **state)
{
	const struct sandbox_record source = create();

	(void)state;
	checkpoint(source.id, "app");
	as_shared = true;
	act_as("other", "operator");
	build_template("app", NO_TAGS, "one");

	uint64_t id = ask_for("app");

	assert_int_equal(core.queue.queue.count, 1);
	hang_up(id);
	act_as("acme", "client");
	id = ask_for("app");
	depot_does_all();
	assert_int_equal(core.revival_count, 1);
	keep_created(played(id));
}

static void configured_template_has_the_default_tag_and_no_other(void **state)
{
	(void)state;
	expect_no(ask_for("base:other"), REFUSED_NO_TEMPLATE, "base");
	strcpy(order.template, "base:default");

	const struct sandbox_record record = create();

	assert_string_equal(record.template, "base");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		yard_test(create_waits_for_the_bake_and_its_record_has_the_bare_name),
		yard_test(refused_request_enlists_nothing_and_tells_of_no_other_tenant),
		yard_test(failure_answers_for_a_while_and_then_a_request_has_it_tried_again),
		yard_test(bake_goes_on_for_a_client_that_was_told_to_try_again),
		yard_test(removal_refuses_those_that_wait),
		yard_test(own_checkpoint_comes_before_a_shared_template_of_its_name),
		yard_test(configured_template_has_the_default_tag_and_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
