/* Pausing, resuming, checkpoints and forks, with the test as the broker. */
#include <stdio.h>

#include "tests/gateway/stored_play.h"

static const struct stored checkpoint = { ITEM_CHECKPOINT, "c1",   "clean",	      "7-c1",
					  "n1x",	   "tiny", .has_memory = true };

static void give_sandbox(uint64_t id, const char *sandbox, bool paused, bool resumed)
{
	struct broker_msg m = { BROKER_SANDBOX, id, .sandbox.paused = paused, .resumed = resumed };

	strcpy(m.sandbox.id, sandbox);
	broker_send(&m);
}

static uint64_t expect_use(enum sandbox_action action)
{
	const struct broker_msg *m = broker_expect(BROKER_ASK_USE);

	assert_int_equal(m->use.action, action);
	return m->id;
}

static void expect_empty(struct client *c)
{
	do
		client_receive(c);
	while (!c->complete);
	assert_int_equal(c->status, 204);
}

static void only_a_sandbox_that_is_paused_already_gets_409_from_e2bs_pause(void **state)
{
	static const struct {
		enum refusal_reason reason;
		int v1, e2b;
	} cases[] = {
		{ REFUSED_PAUSED, 409, 409 },	  { REFUSED_CONFLICT, 409, 500 },
		{ REFUSED_OTHER_CPU, 409, 500 },  { REFUSED_DISK_FULL, 507, 507 },
		{ REFUSED_OVER_QUOTA, 507, 507 }, { REFUSED_FAILED, 500, 500 },
		{ REFUSED_DAMAGED, 500, 500 },	  { REFUSED_NO_SANDBOX, 404, 404 },
	};
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		client_ask(&c, "POST /v1/sandboxes/n1x/pause", "");
		broker_refuse(broker_expect_storage(STORAGE_PAUSE)->id, cases[i].reason);
		client_expect(&c, cases[i].v1, "{'message':'no'}");
		client_ask(&c, "POST /sandboxes/n1x/pause", "");
		broker_refuse(broker_expect_storage(STORAGE_PAUSE)->id, cases[i].reason);
		client_expect(&c, cases[i].e2b, "{'message':'no'}");
	}
	client_ask(&c, "POST /sandboxes/n1x/pause", "{'memory':false}");

	const struct broker_msg *ask = broker_expect_storage(STORAGE_PAUSE);

	assert_true(ask->storage.disk_only);
	assert_string_equal(ask->storage.sandbox, "n1x");
	give_sandbox(ask->id, "n1x", true, false);
	expect_empty(&c);
}

static void paused_sandbox_is_502_on_the_data_plane(void **state)
{
	static const char *const lines[] = { "GET /health", "GET /files?path=a",
					     "POST /process.Process/List" };
	cleanup_client struct client c = { 0 };
	char head[256];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
		snprintf(
			head, sizeof(head),
			"%s HTTP/1.1\r\nE2b-Sandbox-Id: n1x\r\nContent-Type: application/json\r\n\r\n",
			lines[i]);
		client_send(&c, head);
		broker_refuse(broker_expect(BROKER_ASK_USE)->id, REFUSED_PAUSED);

		json_t *error = client_expect(&c, 502,
					      "{'code':502,'error_code':'sandbox_paused'}");

		assert_contains(json_string_value(json_object_get(error, "message")),
				"was not found");
	}
}

static void connect_says_whether_it_resumed(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	for (int resumed = 0; resumed < 2; resumed++) {
		client_ask(&c, "POST /v2/sandboxes/n1x/connect", "{}");
		give_sandbox(expect_use(USE_CONNECT), "n1x", false, resumed);
		client_expect(&c, 200 + resumed, "{'sandboxID':'n1x'}");
		client_ask(&c, "POST /v1/sandboxes/n1x/resume", "");
		give_sandbox(expect_use(USE_CONNECT), "n1x", false, resumed);
		client_expect(&c, 200, resumed ? "{'resumed':true}" : "{'resumed':false}");
	}
}

static void refresh_never_resumes_and_old_resume_never_lengthens(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "POST /sandboxes/n1x/refreshes", "{}");
	give_sandbox(expect_use(USE_INFO), "n1x", true, false);
	client_expect(&c, 409, "{'error_code':'sandbox_paused'}");
	client_ask(&c, "POST /sandboxes/n1x/resume", "{}");
	give_sandbox(expect_use(USE_INFO), "n1x", false, false);
	client_expect(&c, 409, "{'error_code':'conflict'}");

	client_ask(&c, "POST /sandboxes/n1x/refreshes", "{}");
	give_sandbox(expect_use(USE_INFO), "n1x", false, false);
	give_sandbox(expect_use(USE_CONNECT), "n1x", false, false);
	expect_empty(&c);
	client_ask(&c, "POST /sandboxes/n1x/resume", "{}");
	give_sandbox(expect_use(USE_INFO), "n1x", true, false);
	give_sandbox(expect_use(USE_CONNECT), "n1x", false, true);
	client_expect(&c, 201, "{'sandboxID':'n1x'}");
}

static void save_is_waited_for_longer_than_a_question_that_came_after_it(void **state)
{
	cleanup_client struct client slow = { 0 }, quick = { 0 };

	(void)state;
	limits.broker_ms = 50;
	rig_start();
	client_open(&slow, NULL);
	client_open(&quick, NULL);
	client_ask(&slow, "POST /v1/sandboxes/n1x/checkpoints", "{'name':'clean'}");

	uint64_t id = broker_expect_storage(STORAGE_CHECKPOINT)->id;

	client_ask(&quick, "GET /v1/node", "");
	broker_expect(BROKER_ASK_NODE);
	client_expect(&quick, 503, "{'code':'not_ready'}");
	assert_int_not_equal(broker_expect(BROKER_CANCEL)->id, id);
	broker_send(stored_answer(id, stored_fields, &checkpoint, false));
	client_expect(&slow, 201, "{'id':'c1','name':'clean','sandbox':'n1x','disk_only':false}");
}

static void snapshots_are_listed_from_as_many_pages_as_it_takes(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "GET /snapshots?limit=2&sandboxID=n1x&nextToken=9-z", "");
	for (uint32_t left = 2; left > 0; left--) {
		const struct broker_msg *ask = broker_expect_storage(STORAGE_LIST);

		assert_true(ask->storage.limit == left && ask->storage.kind == ITEM_CHECKPOINT);
		assert_string_equal(ask->storage.sandbox, "n1x");
		assert_string_equal(ask->storage.after, left == 2 ? "9-z" : "7-c1");
		broker_send(stored_answer(ask->id, stored_fields, &checkpoint, true));
	}
	assert_members(json_array_get(client_expect(&c, 200, "{}"), 1),
		       "{'snapshotID':'c1','names':['clean']}");
	assert_non_null(memmem(c.head.data, c.head.len, "7-c1", 4));
}

static void tenant_is_named_as_it_was_before_it_was_escaped(void **state)
{
	const struct storage_usage usage = { "a b", NO_QUOTA, 5, .kinds[ITEM_VOLUME] = { 1, 4 } };
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_ask(&c, "DELETE /v1/tenants/a%00b", "");
	client_expect(&c, 400, "{'code':'invalid_request'}");
	client_ask(&c, "DELETE /v1/tenants/a%20b", "");

	const struct broker_msg *ask = broker_expect_storage(STORAGE_ERASE);

	assert_string_equal(ask->storage.tenant, "a b");
	broker_send(stored_answer(ask->id, storage_usage_fields, &usage, false));
	client_expect(
		&c, 200,
		"{'quota_bytes':null,'charged_bytes':5,'volumes':{'count':1,'stored_bytes':4}}");
}

static uint64_t expect_passing_checkpoint(void)
{
	const struct broker_msg *ask = broker_expect_storage(STORAGE_CHECKPOINT);

	assert_true(ask->storage.passing && !ask->storage.name[0]);
	assert_string_equal(ask->storage.sandbox, "n1x");
	return ask->id;
}

/* All of the copies are asked for before any is answered. */
static void begin_fork(struct client *c, const char *line, uint64_t ids[3])
{
	client_ask(c, line, "{'count':3}");
	broker_send(stored_answer(expect_passing_checkpoint(), stored_fields, &checkpoint, false));
	for (int i = 0; i < 3; i++) {
		const struct broker_msg *ask = broker_expect_storage(STORAGE_FORK);

		assert_string_equal(ask->storage.name, "c1");
		ids[i] = ask->id;
	}
}

static void serve_removal(void)
{
	const struct broker_msg *ask = broker_expect_storage(STORAGE_REMOVE);

	assert_int_equal(ask->storage.kind, ITEM_CHECKPOINT);
	assert_string_equal(ask->storage.name, "c1");
	broker_send(stored_answer(ask->id, NULL, NULL, false));
}

static void serve_kill(const char *sandbox)
{
	const struct broker_msg *ask = broker_expect(BROKER_ASK_USE);

	assert_int_equal(ask->use.action, USE_KILL);
	assert_string_equal(ask->use.pass.sandbox, sandbox);
	assert_string_equal(ask->peer.tenant, "dev");
	give_sandbox(ask->id, sandbox, false, false);
}

static void fork_gives_one_result_for_each_copy(void **state)
{
	cleanup_client struct client c = { 0 };
	uint64_t ids[3];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	begin_fork(&c, "POST /sandboxes/n1x/fork", ids);
	give_sandbox(ids[2], "n1c", false, false);
	broker_refuse(ids[1], REFUSED_POOL_FULL);
	give_sandbox(ids[0], "n1a", false, false);
	serve_removal();

	json_t *results = client_expect(&c, 201, "{}");

	assert_int_equal(json_array_size(results), 3);
	assert_members(json_object_get(json_array_get(results, 0), "sandbox"),
		       "{'sandboxID':'n1a'}");
	assert_members(json_object_get(json_array_get(results, 1), "error"), "{'code':429}");
	assert_members(json_object_get(json_array_get(results, 2), "sandbox"),
		       "{'sandboxID':'n1c'}");
	/* The broker's next news is not a kill. */
	rig_ping(&c);

	client_ask(&c, "POST /v1/sandboxes/n1x/fork", "");
	broker_refuse(expect_passing_checkpoint(), REFUSED_NO_SANDBOX);
	client_expect(&c, 404, "{'code':'sandbox_not_found'}");
	rig_ping(&c);
}

static void fork_whose_client_leaves_keeps_no_copy(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };
	uint64_t ids[3];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_open(&other, NULL);
	begin_fork(&c, "POST /v1/sandboxes/n1x/fork", ids);
	give_sandbox(ids[0], "n1a", false, false);
	client_close(&c);
	serve_kill("n1a");
	give_sandbox(ids[1], "n1b", false, false);
	serve_kill("n1b");
	broker_refuse(ids[2], REFUSED_POOL_FULL);
	serve_removal();
	rig_ping(&other);
}

static void fork_whose_client_leaves_during_the_save_only_removes_it(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_open(&other, NULL);
	client_ask(&c, "POST /v1/sandboxes/n1x/fork", "");

	uint64_t id = expect_passing_checkpoint();

	client_close(&c);
	rig_ping(&other);
	broker_send(stored_answer(id, stored_fields, &checkpoint, false));
	serve_removal();
	rig_ping(&other);
}

static void fork_that_loses_its_broker_tells_of_the_copies_that_it_has(void **state)
{
	cleanup_client struct client c = { 0 }, other = { 0 };
	uint64_t ids[3];

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_open(&other, NULL);
	begin_fork(&c, "POST /v1/sandboxes/n1x/fork", ids);
	give_sandbox(ids[0], "n1a", false, false);
	rig_ping(&other);
	rig_relink(false);

	json_t *results = json_object_get(client_expect(&c, 201, "{}"), "results");

	assert_members(json_object_get(json_array_get(results, 0), "sandbox"), "{'id':'n1a'}");
	assert_members(json_object_get(json_array_get(results, 2), "error"),
		       "{'code':'not_ready'}");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(only_a_sandbox_that_is_paused_already_gets_409_from_e2bs_pause),
		rig_test(paused_sandbox_is_502_on_the_data_plane),
		rig_test(connect_says_whether_it_resumed),
		rig_test(refresh_never_resumes_and_old_resume_never_lengthens),
		rig_test(save_is_waited_for_longer_than_a_question_that_came_after_it),
		rig_test(snapshots_are_listed_from_as_many_pages_as_it_takes),
		rig_test(tenant_is_named_as_it_was_before_it_was_escaped),
		rig_test(fork_gives_one_result_for_each_copy),
		rig_test(fork_whose_client_leaves_keeps_no_copy),
		rig_test(fork_whose_client_leaves_during_the_save_only_removes_it),
		rig_test(fork_that_loses_its_broker_tells_of_the_copies_that_it_has),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
