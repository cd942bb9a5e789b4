#include "supervisor/gateway/node/node_json.h"
#include "tests/gateway/script.h"

#define NOW_S 1000000000ULL /* 2001-09-09T01:46:40Z */
#define DAY_S (24ULL * 60 * 60)

static struct node_status node;

static int enrolled_node(void **state)
{
	(void)state;
	node = (struct node_status){ .identity.enrolled = true };
	return 0;
}

/* As JSON, until the next call. */
static const char *warnings(void)
{
	cleanup_json json_t *value = node_json(&node, "", NOW_S * 1000);
	static char text[4096];

	text[json_dumpb(json_object_get(value, "warnings"), text, sizeof(text) - 1, 0)] = '\0';
	return text;
}

static void every_part_of_the_status_is_shown(void **state)
{
	(void)state;
	strcpy(node.problem, "stuck");
	node.identity = (struct identity_status){ "",	      "of keys",     "SHA256:00",
						  true,	      true,	     NOW_S + 365 * DAY_S,
						  UINT64_MAX, SOURCE_CIDATA, true,
						  false };
	node.network = (struct network_status){
		"of cables", 1, { { "eth0", "192.0.2.1/24" } }, .resolver_count = 0
	};
	node.state = (struct state_status){ "of disks", 2, 5 * GIB, .free_bytes = 7 };
	node.machine = (struct machine_status){
		"a\xff", "6.12", 4, 8 * GIB,
		"off",	 "dog",	 2, { { "mds", "Not affected" }, { "\xff", "x" } }
	};

	cleanup_json json_t *value = node_json(&node, "of logs", NOW_S * 1000);

	assert_members(value,
		       "{'problem':'stuck','time_ms':1000000000000,"
		       "'warnings':['of keys','of disks','of cables','of logs'],"
		       "'identity':{'fingerprint':'SHA256:00','enrolled':true,"
		       "'certificate_not_after':'2002-09-09T01:46:40Z',"
		       "'ca_not_after':'9999-12-31T23:59:59Z'},"
		       "'config':{'source':'cidata','on_trial':true,'reboot_needed':false},"
		       "'network':{'addresses':[{'interface':'eth0','address':'192.0.2.1/24'}]},"
		       "'state':{'disks':2,'bytes':5368709120,'free_bytes':7,"
		       "'encrypted':false,'locked':false},"
		       "'machine':{'cpu':'a\\ufffd','cpus':4,'memory_bytes':8589934592,"
		       "'kernel':'6.12','smt':'off','watchdog':'dog',"
		       "'vulnerabilities':{'mds':'Not affected','\\ufffd':'x'}}}");
}

static void what_a_new_node_lacks_is_left_out(void **state)
{
	(void)state;
	node.identity.enrolled = false;

	cleanup_json json_t *value = node_json(&node, "", 0);

	assert_members(value, "{'templates':[],'identity':{'fingerprint':'','enrolled':false}}");
	assert_null(json_object_get(value, "problem"));
	assert_null(json_object_get(json_object_get(value, "machine"), "watchdog"));
	assert_contains(warnings(), "not enrolled");
}

static void a_certificates_end_is_announced_thirty_days_ahead(void **state)
{
	uint64_t *const ends[] = { &node.identity.cert_not_after_s, &node.identity.ca_not_after_s };
	const char *const cures[] = { "kiln enroll", "kiln config apply" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(ends); i++) {
		*ends[i] = NOW_S + 30 * DAY_S;
		assert_contains(warnings(), "expires at 2001-10-09T01:46:40Z");
		assert_contains(warnings(), cures[i]);
		*ends[i] = NOW_S - 1;
		assert_contains(warnings(), "expired at 2001-09-09T01:46:39Z");
		*ends[i] = NOW_S + 30 * DAY_S + 1;
		assert_string_equal(warnings(), "[]");
	}
}

static void a_gap_is_not_shown_but_its_sandboxes_are_counted(void **state)
{
	(void)state;
	node.template_count = 2;
	node.templates[0] = (struct template_status){ "", TEMPLATE_UNUSED, .slots[SLOT_BUSY] = 2 };
	node.templates[1] = (struct template_status){ "b", TEMPLATE_READY, .slots[SLOT_BUSY] = 1 };

	cleanup_json json_t *value = node_json(&node, "", 0);
	json_t *templates = json_object_get(value, "templates");

	assert_int_equal(json_array_size(templates), 1);
	assert_members(json_array_get(templates, 0), "{'name':'b'}");
	assert_members(json_object_get(value, "slots"), "{'busy':3}");
}

static void sandboxes_from_saves_and_users_templates_are_counted_apart_and_in_the_whole(
	void **state)
{
	(void)state;
	node.template_count = 1;
	node.templates[0] = (struct template_status){ "b", TEMPLATE_READY, .slots[SLOT_BUSY] = 1,
						      .warm_extra = 4 };
	node.revived[SLOT_BUSY] = 2;
	node.enlisted[SLOT_BUSY] = 4;

	cleanup_json json_t *value = node_json(&node, "", 0);

	assert_members(json_array_get(json_object_get(value, "templates"), 0), "{'warm_extra':4}");
	assert_members(json_object_get(value, "from_saves"), "{'busy':2}");
	assert_members(json_object_get(value, "from_user_templates"), "{'busy':4}");
	assert_members(json_object_get(value, "slots"), "{'busy':7}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(
			sandboxes_from_saves_and_users_templates_are_counted_apart_and_in_the_whole,
			enrolled_node),
		cmocka_unit_test_setup(every_part_of_the_status_is_shown, enrolled_node),
		cmocka_unit_test_setup(what_a_new_node_lacks_is_left_out, enrolled_node),
		cmocka_unit_test_setup(a_certificates_end_is_announced_thirty_days_ahead,
				       enrolled_node),
		cmocka_unit_test_setup(a_gap_is_not_shown_but_its_sandboxes_are_counted,
				       enrolled_node),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
