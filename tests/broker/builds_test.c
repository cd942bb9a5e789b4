/* Builds: their queue, their joins, and what a kiln-build can and cannot get. */
#include "lib/build/log.h"
#include "tests/broker/yard.h"

static void assert_hung_up(int hand)
{
	struct build_msg m;

	assert_int_equal(hand_hears(hand, &m), -EPIPE);
}

static void name_appears_only_once_the_build_is_baked(void **state)
{
	struct build_status made = new_build("app", NO_TAGS);

	(void)state;
	assert_recorded("build.create", "allowed");
	assert_string_equal(logbook_last("build"), made.id);
	assert_true(strlen(made.id) == 36 && made.id[14] == '4' && made.state == BUILD_WAITING);
	expect_with(BROKER_BUILD, ask_start(made.id, "digest"), 0);
	expect_no(ask_start(made.id, "digest"), REFUSED_CONFLICT, "already");

	int hand = take_hand();
	struct build_msg layer = layer_for(hand, "one", "");

	hand_in(hand, layer.layer);
	assert_unknown("app");
	bake_ends("");
	assert_recorded("template.publish", "allowed");
	assert_unknown("app");
	expect_no(ask_build(TEMPLATE_BUILD_CANCEL, made.id), REFUSED_CONFLICT, "its name");
	assert_int_equal(status_of(made.id).state, BUILD_RUNNING);
	depot_does(DEPOT_AMEND);
	assert_means("app", made.id);
	assert_int_equal(status_of(made.id).state, BUILD_READY);
	assert_string_equal(answer.build.version, made.id);
	assert_null(strstr(text_of("log"), "digest"));
}

static void build_that_does_not_bake_leaves_the_old_version_in_place(void **state)
{
	struct build_status old = build_template("app", NO_TAGS, "one");
	struct build_status bad = submit("app", NO_TAGS, "two");
	int hand = take_hand();
	struct build_msg layer = layer_for(hand, "two", "");

	(void)state;
	hand_in(hand, layer.layer);
	bake_ends("its start command failed");
	play_out();
	assert_failed(bad.id, "its start command failed");
	assert_true(answer.build.step == 3 && answer.build.step_count == 2);
	assert_means("app", old.id);
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 1);
}

static void cancelled_or_revoked_build_is_not_named(void **state)
{
	(void)state;
	for (int revoked = 0; revoked < 2; revoked++) {
		struct build_status made = submit("app", NO_TAGS, "");
		int hand = take_hand();
		struct build_msg layer = layer_for(hand, "one", "");

		hand_in(hand, layer.layer);
		if (revoked) {
			send_trust(caller.serial);
			bake_ends("");
			send_trust(NULL);
			play_out();
		} else {
			cancel_build(made.id);
		}
		assert_failed(made.id, revoked ? "revoked" : "cancelled");
		assert_hung_up(hand);
		assert_int_equal(count_on_disk(ITEM_TEMPLATE), 0);
	}
}

static void equal_builds_share_one_work_and_one_version(void **state)
{
	struct build_status first = submit("app", NO_TAGS, "same");
	int hand = take_hand();
	struct build_status second = submit("app", STRINGS("b"), "same");
	struct build_status third = submit("app", STRINGS("c"), "same");
	char by_id[TEMPLATE_REF_SIZE];

	(void)state;
	assert_int_equal(core.build.count, 0);
	cancel_build(first.id);

	struct build_msg layer = layer_for(hand, "one", "");

	finish_build(hand, layer.layer);
	assert_failed(first.id, "cancelled");
	assert_int_equal(status_of(third.id).state, BUILD_READY);
	assert_string_equal(answer.build.version, second.id);
	assert_unknown("app");
	assert_true(span_equal(show("app:c").tags, STRINGS("b\0c")));

	struct build_status later = build_template("app", NO_TAGS, "one");

	assert_string_equal(later.version, second.id);
	assert_int_equal(count_on_disk(ITEM_TEMPLATE), 1);
	broker_dies();
	depot_lists();
	assert_means("app", second.id);
	sprintf(by_id, "app:%s", third.id);
	assert_means(by_id, second.id);
	sprintf(by_id, "app:%s", later.id);
	assert_means(by_id, second.id);
}

static void builds_that_differ_in_name_size_recipe_or_tenant_do_not_join(void **state)
{
	struct build_status first = submit("app", NO_TAGS, "same");

	(void)state;
	take_hand();
	for (int way = 0; way < 5; way++) {
		asked_size.cpus = way == 0 ? 2 : 0;
		act_as(way == 1 ? "other" : "acme", "client");

		struct build_status made = submit(way == 2 ? "bpp" : "app", NO_TAGS,
						  way == 3 ? "else" : "same");

		assert_int_equal(core.build.count > 0, way < 4);
		cancel_build(made.id);
		channel_fds_done(&core.build);
	}
	cancel_build(first.id);
}

static void tenants_take_turns_for_the_places(void **state)
{
	/* A tenant's first starts although the two places are taken, until the node's limit. */
	char tenants[] = "aaabcdefghijklmnno";
	struct build_status builds[sizeof(tenants) - 1];
	int running[ARRAY_LEN(builds)];
	/* Which build fails, and which then starts. */
	static const int turns[][2] = { { 0, 15 }, { 3, 17 }, { 1, 2 }, { 15, 16 } };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(builds); i++) {
		act_as((char[]){ tenants[i], '\0' }, "client");
		builds[i] = submit("app", NO_TAGS, "");
		running[i] = i != 2 && i <= WORKS_RUNNING_MAX ? take_hand() : -1;
		assert_int_equal(core.build.count, 0);
	}
	for (size_t i = 0; i < ARRAY_LEN(turns); i++) {
		int ending = turns[i][0];

		hand_says(running[ending], (struct build_msg){ BUILD_FAIL, .problem = "its turn" });
		act_as((char[]){ tenants[ending], '\0' }, "client");
		assert_failed(builds[ending].id, "its turn");
		running[turns[i][1]] = take_hand();
	}
	for (size_t i = 0; i < ARRAY_LEN(builds); i++) {
		act_as((char[]){ tenants[i], '\0' }, "client");
		cancel_build(builds[i].id);
	}
}

static void builds_are_bounded_in_time_and_forgotten(void **state)
{
	struct build_status idle = new_build("idle", NO_TAGS), slow = submit("slow", NO_TAGS, "");
	int hand = take_hand();

	(void)state;
	wait_ms(BUILD_TIME_MAX_MS - 1);
	assert_int_equal(status_of(slow.id).state, BUILD_RUNNING);
	assert_int_equal(tend(), 1);
	wait_ms(1);
	assert_recorded("build.fail", "allowed");
	assert_hung_up(hand);
	assert_failed(slow.id, "after 120 minutes");
	assert_failed(idle.id, "never started");
	wait_ms(BUILD_KNOWN_MS);
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, slow.id), REFUSED_NO_BUILD, "for a day");
	assert_true(list_empty(&broker.builds.list));
}

static void builds_that_were_never_started_give_way(void **state)
{
	struct build_status first = new_build("app", NO_TAGS);

	(void)state;
	for (int i = 1; i < TENANT_OPEN_BUILDS_MAX; i++)
		new_build("app", NO_TAGS);
	assert_int_equal(status_of(first.id).state, BUILD_WAITING);
	new_build("app", NO_TAGS);
	assert_failed(first.id, "too many others");
}

static void log_is_the_tenants_to_read_and_is_bounded_and_the_recipe_is_let_go(void **state)
{
	int before = count_open_fds();
	struct build_status made = submit("app", NO_TAGS, "");
	cleanup_close int log = dup(core.build.fd[2]);
	int hand = take_hand();
	struct build_log_reader reader;
	struct build_entry entry;

	(void)state;
	/* Each side has the log and an end of the channel. */
	assert_int_equal(count_open_fds(), before + 4);
	assert_true(build_log_put(log, BUILD_LEVEL_INFO, 1, span_text("hello")) > 0);
	assert_int_equal(ftruncate(log, 2 * BUILD_LOG_MAX), 0);
	hand_says(hand, (struct build_msg){ BUILD_FAIL, .step = 1, .problem = "no\033[2J secret" });
	assert_failed(made.id, "no secret");
	assert_null(strstr(text_of("log"), "secret"));
	build_log_open(&reader, granted.fd[0], 0);
	assert_true(build_log_next(&reader, &entry));
	assert_string_equal(entry.text, "hello");
	build_log_close(&reader);
	assert_int_equal(lseek(log, 0, SEEK_END), BUILD_LOG_MAX);
	assert_int_equal(write(log, "x", 1), -1);
	act_as("other", "operator");
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, made.id), REFUSED_NO_BUILD, "not found");
	expect_no(ask_build(TEMPLATE_BUILD_CANCEL, made.id), REFUSED_NO_BUILD, "not found");
}

static void large_logs_are_forgotten_first(void **state)
{
	struct build_status builds[2 + BUILD_LOGS_MAX / BUILD_LOG_MAX];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(builds); i++, now_ms++) {
		builds[i] = submit("app", NO_TAGS, "");
		assert_int_equal(ftruncate(core.build.fd[2], i ? BUILD_LOG_MAX : 0), 0);
		cancel_build(builds[i].id);
	}
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, builds[1].id), REFUSED_NO_BUILD, "not found");
	assert_failed(builds[0].id, "cancelled");
	assert_failed(builds[2].id, "cancelled");
}

static void build_reaches_nothing_of_another_tenants(void **state)
{
	char theirs[ITEM_ID_SIZE];

	(void)state;
	build_template("app", NO_TAGS, "one");
	upload("files", MIB);
	strcpy(theirs, disk.at[0].m.item.id);
	for (int own = 0; own < 2; own++) {
		act_as(own ? "acme" : "other", "client");

		struct build_status made = submit("new", NO_TAGS, "");
		int hand = take_hand();
		const struct build_msg asks[] = {
			about(BUILD_FIND_TEMPLATE, "app", ""),
			about(BUILD_OPEN_UPLOAD, "files", ""),
			about(BUILD_ADOPT, "files", ""),
			about(BUILD_STORE, "two", theirs),
		};

		hand_is_refused(hand, asks[3], "has gone");
		assert_int_equal(hand_gets(hand, about(BUILD_FIND_LAYER, "base", "")).bytes,
				 own * LAYER_BYTES);
		for (size_t i = 0; i < ARRAY_LEN(asks); i++)
			assert_int_equal(hand_asks(hand, asks[i]).type, own ? BUILD_YES : BUILD_NO);
		if (!own)
			hand_is_refused(hand, about(BUILD_FINISH, "", theirs), "has gone");
		cancel_build(made.id);
	}
}

static void shared_build_takes_only_an_operators_uploads(void **state)
{
	(void)state;
	upload("files", MIB);
	act_as("acme", "operator");
	assert_false(find_upload("files").present);
	as_shared = true;

	struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();

	as_shared = false;
	hand_is_refused(hand, about(BUILD_OPEN_UPLOAD, "files", ""), "send it again");
	upload("files", 2 * MIB);
	act_as("acme", "client");
	upload("files", 3 * MIB);
	assert_int_equal(hand_gets(hand, about(BUILD_OPEN_UPLOAD, "files", "")).bytes, 2 * MIB);
	assert_int_equal(handed.count, 1);
	act_as("acme", "operator");
	cancel_build(made.id);
}

static void configured_template_is_linked_once(void **state)
{
	struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg first = hand_gets(hand, about(BUILD_FIND_TEMPLATE, "tiny", ""));

	(void)state;
	assert_true(first.bytes == GIB && span_equal(first.rehearse, buf_span(&rehearsal)));
	assert_string_equal(disk.at[0].m.template, "base");

	struct build_msg second = hand_gets(hand, about(BUILD_FIND_TEMPLATE, "base", ""));

	assert_string_equal(first.layer, second.layer);
	hand_is_refused(hand, about(BUILD_FIND_TEMPLATE, "none", ""), "not found");
	finish_build(hand, first.layer);
	assert_int_equal(status_of(made.id).state, BUILD_READY);
	assert_int_equal(own_usage().charged_bytes, 0);
}

static void builder_gets_layers_and_ends_when_the_next_is_asked_for(void **state)
{
	struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg layer = layer_for(hand, "one", ""), m;

	(void)state;
	hand_is_refused(hand, about(BUILD_ATTACH, "", layer.layer), "no sandbox");
	guests[1] = (struct guest){ .awake = false };
	hand_says(hand, about(BUILD_SANDBOX, "", ""));
	bake_ends("");
	offer(1, last_enlisted(), false);
	turn();
	assert_int_equal(hand_hears(hand, &m), 0);
	assert_true(m.type == BUILD_YES && handed.count == GRANT_FDS);

	cleanup_close int lease = take_fd(&handed.fd[GRANT_FD_LEASE]);

	hand_gets(hand, about(BUILD_ATTACH, "", layer.layer));
	assert_true(guests[1].volumes == 1 && vmm_lives(1));
	hand_says(hand, about(BUILD_SANDBOX, "", ""));
	assert_false(vmm_lives(1));
	cancel_build(made.id);
	assert_int_equal(core.queue.queue.count, 0);
}

static void breach_of_the_protocol_fails_that_build(void **state)
{
	(void)state;
	for (int way = 0; way < 5; way++) {
		struct build_status made = submit("app", NO_TAGS, "");
		int hand = take_hand();
		const struct build_msg streamless = about(BUILD_STORE, "one", "");

		if (way == 0)
			assert_int_equal(write(hand, "junk", 4), 4);
		else if (way == 1)
			channel_send(hand, build_msg_fields, &streamless, NULL);
		else if (way == 2)
			hand_says(hand, about(BUILD_YES, "", ""));
		else if (way == 3)
			shutdown(hand, SHUT_RDWR);
		for (int i = 0; way == 4 && i < 2; i++)
			hand_says(hand, about(BUILD_STORE, "one", ""));
		foremen_hear(&broker);
		turn();
		play_out();
		assert_failed(made.id, way == 3 ? "ended early" : "bad message");
	}
	build_template("app", NO_TAGS, "one");
}

static void unsound_layers_and_scripts_are_refused(void **state)
{
	struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg layer = layer_for(hand, "one", ""), m = about(BUILD_STORE, "", "");

	(void)state;
	hand_is_refused(hand, m, "needs a key");
	m = about(BUILD_STORE, "two", layer.layer);
	m.bytes = ROOT_BYTES_MAX;
	hand_is_refused(hand, m, "at most 64 GiB");
	m = about(BUILD_FINISH, "", layer.layer);
	m.prepare = m.setup;
	hand_is_refused(hand, m, "commands are damaged");
	disk.at[0].altered = true;
	hand_is_refused(hand, about(BUILD_STORE, "two", layer.layer), "the depot's reason");
	assert_int_equal(disk.count, 0);
	cancel_build(made.id);
}

/* Whatever a kiln-build says and however the rest is timed, all is let go of in the end. */
static void random_talk_leaves_nothing_behind(void **state)
{
	(void)state;
	for (int round = 0; round < 150; round++) {
		struct build_status made = submit("app", NO_TAGS, "");
		int hand = take_hand();
		struct build_msg heard = { .type = BUILD_YES };
		char layer[ITEM_ID_SIZE] = "";

		for (int r = 0, words = 0; r != -EPIPE && words < 8; words++) {
			static const uint32_t types[] = { BUILD_STORE,	       BUILD_FINISH,
							  BUILD_FIND_TEMPLATE, BUILD_FIND_LAYER,
							  BUILD_ADOPT,	       BUILD_ATTACH };

			hand_says(hand, about(types[random_below(ARRAY_LEN(types))],
					      random_below(2) ? "app" : "tiny", layer));
			while (errands.count > 0 && random_below(8) > 0)
				depot_answers(errands.at, random_below(8) ? SUCCESS : DEPOT_FULL);
			if (random_below(16) == 0) {
				depot_dies();
				depot_lists();
			}
			if (core.queue.queue.count > 0 && random_below(4) > 0) {
				conclude(core.queue.queue.templates[0],
					 random_below(4) ? "" : "no");
				turn();
				play_out();
			}
			while ((r = hand_hears(hand, &heard)) == 0)
				if (heard.layer[0])
					strcpy(layer, heard.layer);
		}
		play_out();
		cancel_build(made.id);
		wait_ms(LONG_MS);
		play_out();
		assert_int_equal(broker.changes.count, 0);
		for (size_t i = 0; i < disk.count; i++)
			assert_false(disk.at[i].m.passing);
		if (disk.count > 20)
			expect_with(BROKER_STORED,
				    played(ask_storage("",
						       (struct storage_request){
							       STORAGE_ERASE, .tenant = "acme" })),
				    0);
	}
	assert_contains(text_of("log"), "template.publish");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		yard_test(name_appears_only_once_the_build_is_baked),
		yard_test(build_that_does_not_bake_leaves_the_old_version_in_place),
		yard_test(cancelled_or_revoked_build_is_not_named),
		yard_test(equal_builds_share_one_work_and_one_version),
		yard_test(builds_that_differ_in_name_size_recipe_or_tenant_do_not_join),
		yard_test(tenants_take_turns_for_the_places),
		yard_test(builds_are_bounded_in_time_and_forgotten),
		yard_test(builds_that_were_never_started_give_way),
		yard_test(log_is_the_tenants_to_read_and_is_bounded_and_the_recipe_is_let_go),
		yard_test(large_logs_are_forgotten_first),
		yard_test(build_reaches_nothing_of_another_tenants),
		yard_test(shared_build_takes_only_an_operators_uploads),
		yard_test(configured_template_is_linked_once),
		yard_test(builder_gets_layers_and_ends_when_the_next_is_asked_for),
		yard_test(breach_of_the_protocol_fails_that_build),
		yard_test(unsound_layers_and_scripts_are_refused),
		yard_test(random_talk_leaves_nothing_behind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
