#include "tests/keeper/rig.h"

#include <stdio.h>

static const char *second(void)
{
	return rig_config("name: second", rig.other_ca.cert);
}

static int apply(const char *config)
{
	return rig_call(ADMIN_CONFIG_APPLY, "{ss}", "config", config);
}

static int send_apply(const char *config)
{
	cleanup_json json_t *body = json_pack("{ss}", "config", config);
	cleanup_free char *text = json_dumps(body, 0);

	return rig_send(ADMIN_CONFIG_APPLY, span_text(text));
}

static int confirm(const char *config)
{
	char id[DIGEST_SIZE];

	setup_id(span_text(config), id);
	return rig_call(ADMIN_CONFIG_CONFIRM, "{ss}", "id", id);
}

static void assert_first_is_back(void)
{
	assert_string_equal(rig.trusted, rig.ca.cert);
	assert_string_equal(rig.ordered, rig.boot_config);
	assert_int_equal(rig.order.mode, CONFIG_APPLY);
	assert_false(rig.identity.config_on_trial);
	assert_int_equal(rig.identity.config_source, SOURCE_CIDATA);
}

static void change_follows_its_reply_and_is_stored_only_by_confirm(void **state)
{
	(void)state;
	rig_boot();
	disk.written_bytes = 0;
	assert_int_equal(apply(second()), ADMIN_DONE);
	assert_contains(rig.reply, "\"revert_after_s\":60,\"reboot_needed\":false");
	rig_pass(REPLY_LEAD_MS - 1);
	assert_false(rig.order_open);
	assert_string_equal(rig.trusted, rig.ca.cert);
	assert_int_equal(confirm(second()), ADMIN_UNAVAILABLE);
	rig_pass(1);
	assert_string_equal(rig.trusted, rig.other_ca.cert);
	assert_true(rig.order_open && rig.order.mode == CONFIG_ON_TRIAL);
	assert_true(rig.identity.config_on_trial);
	assert_int_equal(confirm(second()), ADMIN_UNAVAILABLE);
	rig_pass(30000);
	rig_answer(CORE_CONFIG, "");
	assert_int_equal(rig_call(ADMIN_CONFIG_GET, NULL), ADMIN_DONE);
	assert_string_equal(rig_member("config"), second());
	assert_contains(rig.reply, "\"source\":\"applied\",\"on_trial\":true");
	assert_int_equal(confirm("another"), ADMIN_CONFLICT);
	assert_int_equal(disk.written_bytes, 0);

	rig_pass(59999);
	assert_int_equal(confirm(second()), ADMIN_DONE);
	assert_int_equal(disk.unsynced, 0);
	assert_int_equal(rig.order.mode, CONFIG_APPLY);
	assert_string_equal(rig.ordered, second());
	assert_false(rig.identity.config_on_trial);
	assert_contains(rig.log, "operator \"olga\"");
	rig_pass(3600000);
	assert_false(rig.order_open);
	rig_boot();
	assert_string_equal(rig.ordered, second());
	assert_int_equal(confirm(second()), ADMIN_DONE);
}

static void unconfirmed_change_is_reverted(void **state)
{
	(void)state;
	rig_boot();
	rig_try(second());
	rig_pass(59999);
	assert_true(rig.identity.config_on_trial);
	rig_pass(1);
	assert_first_is_back();
	assert_int_equal(confirm(second()), ADMIN_CONFLICT);
	assert_contains(rig.reply, "not confirmed within 60 s");
}

static void change_that_core_cannot_make_is_reverted(void **state)
{
	(void)state;
	rig_boot();
	assert_int_equal(apply(second()), ADMIN_DONE);
	rig_pass(REPLY_LEAD_MS);
	rig_answer(CORE_CONFIG, "the pool does not fit");
	assert_first_is_back();
	assert_int_equal(confirm(second()), ADMIN_CONFLICT);
	assert_contains(rig.reply, "the pool does not fit");
}

static void change_that_core_never_finishes_gives_the_trust_back(void **state)
{
	(void)state;
	rig_boot();
	assert_int_equal(apply(second()), ADMIN_DONE);
	rig_pass(REPLY_LEAD_MS);
	rig_pass(120000 - 1);
	assert_string_equal(rig.trusted, rig.other_ca.cert);
	rig_pass(1);
	assert_string_equal(rig.trusted, rig.ca.cert);
	rig_answer(CORE_CONFIG, "");
	assert_first_is_back();
	assert_int_equal(confirm(second()), ADMIN_CONFLICT);
	assert_contains(rig.reply, "over 120 s to put into force");
}

static void trial_ends_with_the_keeper_even_if_the_record_was_saved_meanwhile(void **state)
{
	(void)state;
	rig_boot();
	rig_try(second());
	assert_int_equal(rig_call(ADMIN_REVOKE, "{ss}", "serial", "07"), ADMIN_DONE);
	assert_string_equal(rig.trusted, rig.other_ca.cert);
	rig_boot();
	assert_first_is_back();
	assert_int_equal(rig.trust.revoked_count, 1);
	assert_int_equal(confirm(second()), ADMIN_CONFLICT);
}

static void confirm_that_cannot_be_stored_reverts(void **state)
{
	(void)state;
	rig_boot();
	rig_try(second());
	disk.sync_fails = true;
	assert_int_equal(confirm(second()), ADMIN_CONFLICT);
	assert_contains(rig.reply, "could not be stored");
	assert_first_is_back();
	disk.sync_fails = false;
	rig_boot();
	assert_first_is_back();
}

static void bad_configuration_is_refused_before_core_hears_of_it(void **state)
{
	struct pki_pair expired = rig_issue(PKI_AUTHORITY, "CN=old", NULL, -DAY_S);
	static char text[CONFIG_BYTES_MAX + 2];

	(void)state;
	rig_boot();
	assert_int_equal(apply(rig_config("nmae: x\nsmt: perhaps", rig.ca.key)), ADMIN_INVALID);
	assert_contains(rig.reply, "line 1: ");
	assert_contains(rig.reply, "\nline 2: smt");
	assert_contains(rig.reply, "\nline 3: ca: it holds a private key");
	assert_int_equal(apply("name: bare\n"), ADMIN_INVALID);
	assert_contains(rig.reply, "no `ca`");
	assert_int_equal(apply(rig_config("", expired.cert)), ADMIN_INVALID);
	assert_contains(rig.reply, "expired on");
	for (int i = 0, len = 0; i < CONFIG_MISTAKES_MAX + 3; i++)
		len += snprintf(text + len, sizeof(text) - len, "key%d: 1\n", i);
	assert_int_equal(apply(text), ADMIN_INVALID);
	assert_contains(rig.reply, "and 3 more mistakes");
	memset(text, '#', CONFIG_BYTES_MAX + 1);
	assert_int_equal(apply(text), ADMIN_INVALID);
	assert_contains(rig.reply, "over 256 KiB");
	assert_int_equal(rig.heard[CORE_CONFIG], 1);

	/* An expired CA beside a valid one is no obstacle, and nor is the largest size. */
	snprintf(text, sizeof(text), "%s%s", expired.cert, rig.ca.cert);

	size_t len = snprintf(text, sizeof(text), "%s", rig_config("", text));

	memset(text + len, '#', CONFIG_BYTES_MAX - len);
	text[CONFIG_BYTES_MAX] = '\0';
	rig_try(text);
	assert_int_equal(rig.identity.ca_not_after_s, rig_peer(expired.cert).not_after_s);
	assert_int_equal(confirm(text), ADMIN_DONE);
}

static void time_to_confirm_has_bounds(void **state)
{
	const int cases[][2] = { { 4, ADMIN_INVALID },
				 { 3601, ADMIN_INVALID },
				 { -5, ADMIN_INVALID },
				 { 3600, ADMIN_DONE },
				 { 5, ADMIN_DONE } };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		rig_boot();
		assert_int_equal(rig_call(ADMIN_CONFIG_APPLY, "{ss si}", "config", second(),
					  "revert_after_s", cases[i][0]),
				 cases[i][1]);
	}
	rig_pass(REPLY_LEAD_MS);
	rig_answer(CORE_CONFIG, "");
	rig_pass(5000);
	assert_first_is_back();
}

static void what_does_not_fit_the_machine_or_is_a_dry_run_changes_nothing(void **state)
{
	(void)state;
	rig_boot();

	int stream = send_apply(second());

	assert_int_equal(rig.order.mode, CONFIG_TRY);
	assert_int_equal(rig_reply(stream), NO_REPLY);
	rig_answer(CORE_CONFIG, "line 2: too many slots");
	assert_int_equal(rig_reply(stream), ADMIN_INVALID);
	assert_string_equal(rig.reply, "line 2: too many slots");
	assert_int_equal(rig_call(ADMIN_CONFIG_APPLY, "{ss sb}", "config", second(), "dry_run", 1),
			 ADMIN_DONE);
	/* Nor does one whose sender has gone before it could be told. */
	close(send_apply(second()));
	rig_pass(0);
	rig_answer(CORE_CONFIG, "");
	rig_pass(REPLY_LEAD_MS);
	assert_false(rig.order_open);
	assert_int_equal(rig.heard[CORE_TRUST], 1);
}

static void there_is_one_trial_at_a_time(void **state)
{
	const char *third = rig_config("name: third", rig.ca.cert);

	(void)state;
	rig_start();

	int one = send_apply(second()), two = send_apply(third);

	for (int i = 0; i < 3; i++)
		rig_answer(CORE_CONFIG, "");
	assert_int_equal(rig_reply(one), ADMIN_DONE);
	assert_int_equal(rig_reply(two), ADMIN_CONFLICT);
	rig_pass(REPLY_LEAD_MS);
	rig_answer(CORE_CONFIG, "");
	assert_int_equal(apply(third), ADMIN_CONFLICT);
	assert_contains(rig.reply, "about 60 s");
	assert_int_equal(rig_call(ADMIN_CONFIG_APPLY, "{ss sb}", "config", third, "dry_run", 1),
			 ADMIN_DONE);
	assert_int_equal(confirm(second()), ADMIN_DONE);
	assert_int_equal(apply(third), ADMIN_DONE);
}

static void core_is_told_the_states_disks_and_says_if_they_need_a_reboot(void **state)
{
	const char *mirror = rig_config("state: {disks: [S1, S2]}", rig.ca.cert);

	(void)state;
	rig_boot();
	assert_string_equal(rig.order.state_id, "");
	rig.reboot_needed = true;
	rig_try(mirror);
	assert_contains(rig.reply, "\"reboot_needed\":true");
	assert_true(rig.identity.reboot_needed);

	struct config_order first = rig.order;

	rig_pass(REVERT_DEFAULT_S * 1000);
	assert_false(rig.identity.reboot_needed);
	rig.boot_config = rig_config("state: {disks: [S2, S1]}", rig.ca.cert);
	rig_boot();
	assert_true(rig.identity.reboot_needed);
	assert_string_equal(rig.order.state_id, first.state_id);
	rig_try(rig_config("state: {disks: [S1]}", rig.ca.cert));
	assert_string_not_equal(rig.order.state_id, first.state_id);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(change_follows_its_reply_and_is_stored_only_by_confirm),
		rig_test(unconfirmed_change_is_reverted),
		rig_test(change_that_core_cannot_make_is_reverted),
		rig_test(change_that_core_never_finishes_gives_the_trust_back),
		rig_test(trial_ends_with_the_keeper_even_if_the_record_was_saved_meanwhile),
		rig_test(confirm_that_cannot_be_stored_reverts),
		rig_test(bad_configuration_is_refused_before_core_hears_of_it),
		rig_test(time_to_confirm_has_bounds),
		rig_test(what_does_not_fit_the_machine_or_is_a_dry_run_changes_nothing),
		rig_test(there_is_one_trial_at_a_time),
		rig_test(core_is_told_the_states_disks_and_says_if_they_need_a_reboot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
