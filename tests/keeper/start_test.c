#include "tests/keeper/rig.h"

#include "lib/tls/tls.h"

static void apply_second(void)
{
	const char *id = rig_try(rig_config("name: second", rig.ca.cert));

	assert_int_equal(rig_call(ADMIN_CONFIG_CONFIRM, "{ss}", "id", id), ADMIN_DONE);
}

static void revoke_one(void)
{
	assert_int_equal(rig_call(ADMIN_REVOKE, "{ss}", "serial", "abcd"), ADMIN_DONE);
}

static void assert_shut(const char *problem)
{
	assert_contains(rig.identity.problem, problem);
	assert_string_equal(rig.trusted, "");
	assert_false(rig.identity.trusts_ca);
	assert_int_equal(rig.order.mode, CONFIG_NETWORK_ONLY);
}

static void new_node_makes_a_key_and_keeps_it(void **state)
{
	struct tls_config *tls;
	struct pki_info info;
	struct error err;

	(void)state;
	rig_boot();

	struct tls_files files = { span_text(rig.trusted), span_text(rig.cert),
				   span_text(rig.key) };

	assert_int_equal(tls_config_new(TLS_SERVER, &files, &tls, &err), 0);
	tls_config_free(tls);
	assert_int_equal(pki_read(files.cert, 0, &info, &err), 0);
	assert_string_equal(rig.identity.fingerprint, info.fingerprint);
	assert_string_equal(rig.trusted, rig.ca.cert);
	assert_string_equal(rig.ordered, rig.boot_config);
	assert_string_equal(rig.order.name, "first");
	assert_int_equal(rig.order.mode, CONFIG_APPLY);
	assert_true(rig.identity.trusts_ca && !rig.identity.enrolled && !rig.identity.warning[0]);
	assert_int_equal(rig.identity.ca_not_after_s, rig_peer(rig.ca.cert).not_after_s);
	assert_contains(rig.log, "kiln enroll");

	disk.written_bytes = 0;
	rig_boot();
	assert_string_equal(rig.identity.fingerprint, info.fingerprint);
	assert_contains(rig.log, info.fingerprint);
	assert_int_equal(disk.written_bytes, 0);
	disk_reset();
	rig_boot();
	assert_string_not_equal(rig.identity.fingerprint, info.fingerprint);
}

static void node_without_a_ca_trusts_nobody_and_says_how_to_give_one(void **state)
{
	const char *const configs[] = { NULL, "", "name: lonely\n" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(configs); i++) {
		rig.boot_config = configs[i];
		rig_boot();
		assert_int_equal(rig.heard[CORE_TRUST], 1);
		assert_string_equal(rig.trusted, "");
		assert_string_equal(rig.identity.problem, "");
		assert_false(rig.identity.trusts_ca);
		assert_contains(rig.log, "under `ca:`");
	}
}

static void applied_outlasts_the_same_boot_configuration_or_none(void **state)
{
	const char *const configs[] = { rig.boot_config, NULL, rig.boot_config };

	(void)state;
	rig_boot();
	assert_int_equal(rig.identity.config_source, SOURCE_CIDATA);
	apply_second();
	for (size_t i = 0; i < ARRAY_LEN(configs); i++) {
		rig.boot_config = configs[i];
		rig_boot();
		assert_string_equal(rig.order.name, "second");
		assert_int_equal(rig.identity.config_source, SOURCE_APPLIED);
	}
}

static void changed_boot_configuration_wins_and_keeps_key_and_revocations(void **state)
{
	(void)state;
	rig_boot();
	apply_second();
	revoke_one();

	struct identity_status before = rig.identity;

	rig.boot_config = rig_config("name: third\nsmt: true", rig.other_ca.cert);
	rig_boot();
	assert_contains(rig.log, "replaces the one that was applied");
	rig.boot_config = NULL;
	rig_boot();
	assert_string_equal(rig.order.name, "third");
	assert_true(rig.order.smt);
	assert_string_equal(rig.trusted, rig.other_ca.cert);
	assert_string_equal(rig.identity.fingerprint, before.fingerprint);
	assert_int_equal(rig.trust.revoked_count, 1);
}

static void boot_configuration_with_mistakes_shuts_the_node_and_changes_nothing(void **state)
{
	const char *good = rig.boot_config;

	(void)state;
	rig.boot_config = "nmae: x\n";
	rig_boot();
	assert_shut("configuration: line 1: ");
	assert_string_equal(rig.ordered, "");
	rig.boot_config = good;
	rig_boot();
	apply_second();

	disk.written_bytes = 0;
	rig.boot_config = rig_config("# two\nnmae: x\nsmt: perhaps", rig.ca.cert);
	rig_boot();
	assert_shut("configuration: line 2: ");
	assert_contains(rig.log, "line 3: smt");
	assert_string_equal(rig.order.name, "second");
	assert_int_equal(rig_call(ADMIN_REVOKE, "{ss}", "serial", "01"), ADMIN_UNAVAILABLE);
	assert_int_equal(disk.written_bytes, 0);

	rig.boot_config = good;
	rig_boot();
	assert_string_equal(rig.identity.problem, "");
	assert_string_equal(rig.order.name, "second");
}

static void stored_configuration_that_cannot_be_read_gives_way_to_a_new_one(void **state)
{
	struct error err;

	(void)state;
	rig_boot();
	record_set_config(&rig.keeper.record, span_text("future: 1\n"), SOURCE_APPLIED);
	assert_int_equal(partition_save(&rig.keeper.partition, &rig.keeper.record, &err), 0);
	rig_boot();
	assert_shut("the stored configuration");
	rig.boot_config = rig_config("", rig.ca.cert);
	rig_boot();
	assert_true(rig.identity.trusts_ca);
}

static void damaged_copy_is_mended_before_the_other_can_fail(void **state)
{
	(void)state;
	rig_boot();
	revoke_one();
	for (int copy = 0; copy < 3; copy++) {
		disk_damage(copy % 2, 100);
		rig_boot();
		assert_contains(rig.log, "writing it again");
		assert_int_equal(rig.trust.revoked_count, 1);
		assert_string_equal(rig.identity.warning, "");
	}
}

static void lost_record_lets_the_operator_in_and_warns_until_an_apply(void **state)
{
	(void)state;
	rig_boot();
	revoke_one();
	disk_damage(0, 100);
	disk_damage(1, 100);
	for (int boots = 0; boots < 2; boots++) {
		rig_boot();
		assert_string_equal(rig.trusted, rig.ca.cert);
		assert_contains(rig.identity.warning, "REVOCATIONS ARE LOST");
		assert_contains(rig.log, "REVOCATIONS ARE LOST");
	}
	apply_second();
	assert_string_equal(rig.identity.warning, "");
	rig_boot();
	assert_string_equal(rig.identity.warning, "");
}

static void record_that_is_newer_or_unreadable_is_left_alone(void **state)
{
	(void)state;
	disk_forge(0, RECORD_VERSION + 1, 1, span_text("what is to come"));
	rig_boot();
	assert_shut("a later kiln");
	disk.unreadable = 3;
	rig_boot();
	assert_shut("read the identity partition");
	assert_int_equal(disk.written_bytes, 0);
}

static void node_that_cannot_store_works_and_warns(void **state)
{
	(void)state;
	disk.bytes_left = 0;
	rig_boot();
	assert_true(rig.identity.trusts_ca);
	assert_contains(rig.identity.warning, "write the identity partition");
	rig.no_partition = true;
	rig_boot();
	assert_contains(rig.identity.warning, "no identity partition");
	apply_second();
}

static void given_identity_stands_in_for_one_boot(void **state)
{
	struct pki_pair node = rig_issue(PKI_SERVER, "CN=given", &rig.other_ca, DAY_S);

	(void)state;
	rig_boot();

	struct identity_status own = rig.identity;

	rig.given_ca = rig.other_ca.cert;
	rig.given_cert = node.cert;
	rig.given_key = node.key;
	rig_boot();
	assert_contains(rig.trusted, rig.ca.cert);
	assert_contains(rig.trusted, rig.other_ca.cert);
	assert_string_equal(rig.cert, node.cert);
	assert_string_equal(rig.key, node.key);
	assert_true(rig.identity.enrolled);
	assert_int_equal(rig_call(ADMIN_CERTIFICATE_SET, "{ss}", "certificate", node.cert),
			 ADMIN_CONFLICT);
	/* The given CA is enough for a configuration that has none. */
	rig_try("name: bare\n");
	assert_string_equal(rig.trusted, rig.other_ca.cert);

	rig.no_partition = true;
	rig_boot();
	assert_string_equal(rig.identity.warning, "");
	revoke_one();
	assert_contains(rig.identity.warning, "no identity partition");

	rig.no_partition = false;
	rig.given_ca = rig.given_cert = rig.given_key = NULL;
	rig_boot();
	assert_string_equal(rig.identity.fingerprint, own.fingerprint);
	assert_string_equal(rig.trusted, rig.ca.cert);
}

static void unusable_given_files_shut_the_node(void **state)
{
	struct pki_pair node = rig_issue(PKI_SERVER, "CN=given", &rig.ca, DAY_S);
	const char *const cases[][4] = {
		{ "rubbish", node.cert, node.key, "ca.pem" },
		{ "", node.cert, node.key, "ca.pem" },
		{ node.cert, node.cert, node.key, "is not a CA's" },
		{ rig.ca.cert, "rubbish", node.key, "node.pem" },
		{ rig.ca.cert, node.cert, rig.ca.key, "does not belong" },
		{ rig.ca.cert, node.cert, "", "private key" },
		{ rig.ca.cert, node.cert, NULL, "node.key is missing" },
		{ rig.ca.cert, NULL, node.key, "node.pem is missing" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		rig.given_ca = cases[i][0];
		rig.given_cert = cases[i][1];
		rig.given_key = cases[i][2];
		rig_boot();
		assert_shut(cases[i][3]);
	}
}

static void unplugging_a_rescue_drive_does_not_bring_the_old_ca_back(void **state)
{
	const char *old = rig.boot_config;

	(void)state;
	rig.source = SOURCE_BOOT_PARTITION;
	rig_boot();
	rig.source = SOURCE_CIDATA;
	rig.boot_config = rig_config("", rig.other_ca.cert);
	rig_boot();
	rig.source = SOURCE_BOOT_PARTITION;
	rig.boot_config = old;
	rig_boot();
	assert_string_equal(rig.trusted, rig.other_ca.cert);
	rig.boot_config = rig_config("# edited", rig.ca.cert);
	rig_boot();
	assert_string_equal(rig.trusted, rig.ca.cert);
}

static void clock_behind_the_ca_is_named_for_as_long_as_it_is(void **state)
{
	struct pki_request request = {
		PKI_AUTHORITY, "CN=young", { NULL }, time(NULL) + DAY_S, time(NULL) + 2 * DAY_S
	};
	struct pki_pair young;
	struct error err;

	(void)state;
	assert_int_equal(pki_issue(&request, NULL, &young, &err), 0);
	rig.boot_config = rig_config("", young.cert);
	rig_boot();
	assert_contains(rig.identity.warning, "network.time_servers");
	assert_contains(rig.log, "the node's clock is before");
	assert_null(strstr(rig.log, "kiln enroll"));
	/* As if the clock had been set. */
	rig.keeper.stored->cas.first_start -= 2 * DAY_S;
	rig_pass(1);
	assert_string_equal(rig.identity.warning, "");
	assert_contains(rig.log, "kiln enroll");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(new_node_makes_a_key_and_keeps_it),
		rig_test(node_without_a_ca_trusts_nobody_and_says_how_to_give_one),
		rig_test(applied_outlasts_the_same_boot_configuration_or_none),
		rig_test(changed_boot_configuration_wins_and_keeps_key_and_revocations),
		rig_test(boot_configuration_with_mistakes_shuts_the_node_and_changes_nothing),
		rig_test(stored_configuration_that_cannot_be_read_gives_way_to_a_new_one),
		rig_test(unplugging_a_rescue_drive_does_not_bring_the_old_ca_back),
		rig_test(clock_behind_the_ca_is_named_for_as_long_as_it_is),
		rig_test(damaged_copy_is_mended_before_the_other_can_fail),
		rig_test(lost_record_lets_the_operator_in_and_warns_until_an_apply),
		rig_test(record_that_is_newer_or_unreadable_is_left_alone),
		rig_test(node_that_cannot_store_works_and_warns),
		rig_test(given_identity_stands_in_for_one_boot),
		rig_test(unusable_given_files_shut_the_node),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
