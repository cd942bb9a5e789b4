/* The figures of docs/limits.md that bound what the broker keeps, written out. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "lib/policy/policy.h"
#include "lib/text/json_bytes.h"
#include "supervisor/broker/access/approvals.h"
#include "supervisor/broker/access/docket.h"
#include "supervisor/broker/access/keys.h"
#include "supervisor/broker/access/lobby.h"
#include "supervisor/broker/access/struck_keys.h"
#include "supervisor/broker/audit/allowance.h"
#include "supervisor/broker/policy/terms.h"
#include "supervisor/broker/sandbox/endings.h"
#include "supervisor/broker/state_file.h"
#include "supervisor/broker/storage/quota.h"
#include "supervisor/broker/template/library.h"
#include "tests/broker/yard.h"

/* So many fit, if each weighs so much and the tenants take turns. A weight of 0 is the least. */
struct room {
	int count, tenants;
	size_t weight;
	const char *words;
};

static const uint8_t zeros[32 * KIB];
static struct refusal obstacle;

static const char *tenant_of(const struct room *room, int i)
{
	static char name[16];

	sprintf(name, "t%02d", i % room->tenants);
	return name;
}

static void keys_in_force(void **state)
{
	static const struct room rooms[] = {
		{ 256, 1, 32 * KIB, "a tenant has at most 4096 keys, of 8 MiB" },
		{ 1024, 8, 32 * KIB, "a node has at most 16384 keys, of 32 MiB" },
		{ 16384, 8, 0, "a node has at most 16384 keys" },
	};
	struct error err;

	(void)state;
	for (const struct room *room = rooms; room < rooms + ARRAY_LEN(rooms); room++) {
		struct key key = { .expires_ms = INT64_MAX };

		key.policy = span_of(zeros, room->weight ? room->weight - sizeof(key) : 0);
		for (int i = 0; i <= room->count; i++) {
			strcpy(key.minter.tenant, tenant_of(room, i));
			sprintf(key.digest, "%016x%048d", i, 0);
			assert_true(key_name(&broker, &key));
			if (i >= room->count - 1)
				assert_int_equal(keys_have_room(&broker, &key, &err),
						 i < room->count);
			if (i < room->count)
				assert_int_equal(keys_add(&broker, &key, &err), 0);
		}
		assert_contains(err.text, room->words);
		keys_done(&broker);
		keys_init(&broker);
	}
}

static struct matter *add_approval(struct docket *d, const struct room *room, int i)
{
	static size_t least;
	struct approval a = { .timeout_ms = 1000,
			      .deed = { DEED_CONNECT, STRINGS("a.test"), .port = 1 } };

	strcpy(a.tenant, tenant_of(room, i));
	if (!least) {
		struct matter *bare = docket_add(d, "n", &a, &obstacle);

		assert_non_null(bare);
		least = sizeof(*bare) + bare->len;
		docket_remove(bare);
	}
	a.context = span_of(zeros, room->weight ? room->weight - least : 0);
	return docket_add(d, "n", &a, &obstacle);
}

static void open_approvals(void **state)
{
	static const struct room rooms[] = {
		{ 128, 1, 32 * KIB, "a tenant has at most 512 approvals open, of 4 MiB" },
		{ 512, 16, 32 * KIB, "a node has at most 4096 approvals open, of 16 MiB" },
		{ 4096, 16, 0, "a node has at most 4096 approvals" },
	};
	struct docket d;

	(void)state;
	for (const struct room *room = rooms; room < rooms + ARRAY_LEN(rooms); room++) {
		docket_init(&d);
		for (int i = 0; i <= room->count; i++)
			assert_int_equal(add_approval(&d, room, i) != NULL, i < room->count);
		assert_contains(obstacle.message, room->words);
		docket_done(&d);
	}
}

static void closed_approvals(void **state)
{
	static const struct room rooms[] = { { 512, 1, 0, "" }, { 128, 1, 32 * KIB, "" } };
	char oldest[APPROVAL_ID_SIZE];
	struct docket d;

	(void)state;
	for (const struct room *room = rooms; room < rooms + ARRAY_LEN(rooms); room++) {
		docket_init(&d);
		for (int i = 0; i <= room->count; i++) {
			struct matter *matter = add_approval(&d, room, i);

			if (i == 0)
				strcpy(oldest, matter->approval.id);
			docket_close(-1, matter, APPROVAL_WITHDRAWN);
			docket_trim(&d);
			assert_int_equal(docket_find(&d, oldest) != NULL, i < room->count);
		}
		docket_done(&d);
	}
}

static void requests_that_wait_for_approval(void **state)
{
	static const struct room rooms[] = {
		{ 256, 1, 16 * KIB, "512 of a tenant's requests, of 4 MiB" },
		{ 1024, 16, 16 * KIB, "4096 of a node's requests, of 16 MiB" },
		{ 4096, 16, 0, "4096 of a node's requests" },
	};
	static struct waiter *waiters[4096 + 1];
	static struct broker_msg m = { BROKER_ASK_RUN, .peer.tenant = "t00" };
	cleanup_buf struct buf bare = BUF_INIT(CHANNEL_MESSAGE_MAX);
	struct lobby lobby;

	(void)state;
	assert_int_equal(wire_encode(broker_msg_fields, &m, &bare), 0);
	lobby_init(&lobby);
	for (const struct room *room = rooms; room < rooms + ARRAY_LEN(rooms); room++) {
		m.deed = span_of(zeros, room->weight ? room->weight - bare.len : 0);
		for (int i = 0; i <= room->count; i++) {
			m.id = i + 1;
			strcpy(m.peer.tenant, tenant_of(room, i));
			waiters[i] = lobby_enter(&broker, &lobby, &m, &obstacle);
			assert_int_equal(waiters[i] != NULL, i < room->count);
		}
		assert_contains(obstacle.message, room->words);
		for (int i = 0; i < room->count; i++)
			lobby_turn_away(&lobby, waiters[i]);
	}
}

static void builds_that_are_open_or_known(void **state)
{
	const struct room room = { 2048, 4, 0, "" };
	struct build_status first, second;

	(void)state;
	for (int i = 0; i <= room.count; i++) {
		if (i == room.count) {
			act_as("t00", "client");
			assert_int_equal(status_of(first.id).state, BUILD_WAITING);
		}
		act_as(tenant_of(&room, i), "client");
		new_build("app", NO_TAGS);
		if (i < 2)
			*(i ? &second : &first) = answer.build;
	}
	assert_failed(first.id, "too many others");
	wait_ms(2 * 3600 * 1000);
	expect_no(ask_build(TEMPLATE_BUILD_SHOW, first.id), REFUSED_NO_BUILD, "not found");
	act_as("t01", "client");
	assert_failed(second.id, "never started");
}

static uint64_t start_with_recipe(off_t bytes)
{
	cleanup_fds struct channel_fds recipe = { { memfd_create("recipe", MFD_CLOEXEC) }, 1 };
	const struct build_status made = new_build("app", NO_TAGS);
	struct broker_msg m = { BROKER_ASK_TEMPLATE, ++last_id, caller,
				.library.action = TEMPLATE_BUILD_START };

	strcpy(m.library.build, made.id);
	assert_int_equal(ftruncate(recipe.fd[0], bytes), 0);
	assert_int_equal(channel_send(gateway, broker_msg_fields, &m, &recipe), 0);
	broker_hear_gateway(&broker, broker.gateways.at);
	turn();
	return last_id;
}

/* A recipe counts until its build runs, so the places are taken first. */
static void recipes_that_wait(void **state)
{
	static const char *const tenants[] = { "a", "b" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(tenants); i++) {
		act_as(tenants[i], "client");
		submit("app", NO_TAGS, "");
		take_hand();
	}
	for (size_t i = 0; i < ARRAY_LEN(tenants); i++) {
		act_as(tenants[i], "client");
		for (int count = 0; count < 32; count++)
			expect_with(BROKER_BUILD, start_with_recipe(MIB), 0);
		expect_no(start_with_recipe(1), REFUSED_BUSY, "32 MiB of recipes");
	}
	act_as("c", "client");
	expect_no(start_with_recipe(1), REFUSED_BUSY, "a node's 64");

	/* The newest first, so that none starts. */
	for (struct list *at = broker.builds.list.prev; at != &broker.builds.list; at = at->prev) {
		const struct build *build = container_of(at, struct build, node);

		act_as(build->peer.tenant, "client");
		if (build->status.state == BUILD_RUNNING)
			cancel_build(build->status.id);
	}
}

static void builds_that_join(void **state)
{
	struct build_status builds[32 + 1];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(builds); i++) {
		builds[i] = submit("app", NO_TAGS, "same");
		assert_int_equal(core.build.count > 0, i % 32 == 0);
		if (i % 32 == 0)
			take_hand();
	}
	for (size_t i = 0; i < ARRAY_LEN(builds); i++)
		cancel_build(builds[i].id);
}

static void transfers_of_a_node(void **state)
{
	const struct room room = { 32, 8, 0, "a node 32" };

	(void)state;
	for (int i = 0; i < room.count; i++) {
		act_as(tenant_of(&room, i), "client");
		expect_with(BROKER_STORED, ask_about("", STORAGE_IMPORT, ""), 2);
	}
	expect_no(ask_about("", STORAGE_IMPORT, ""), REFUSED_BUSY, room.words);
	depot_dies();
}

/* The catalog is filled by hand, since each addition searches it. */
static void stored_items(void **state)
{
	struct catalog *catalog = &broker.catalog;
	struct entry *entries[10000];

	(void)state;
	assert_true(quota_takes_item(&broker, "acme", 64 * MIB, &obstacle));
	assert_false(quota_takes_item(&broker, "acme", 64 * MIB + 1, &obstacle));
	catalog->count = 32768 - 1;
	catalog->bytes = 128 * MIB - 1;
	assert_true(quota_takes_item(&broker, "acme", 1, &obstacle));
	assert_false(quota_takes_item(&broker, "acme", 2, &obstacle));
	catalog->count++;
	assert_false(quota_takes_item(&broker, "acme", 1, &obstacle));
	assert_contains(obstacle.message, "a node keeps at most 32768");
	catalog->count = catalog->bytes = 0;
	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		if (i == ARRAY_LEN(entries) - 1)
			assert_true(quota_takes_item(&broker, "acme", 1, &obstacle));
		entries[i] = calloc(1, sizeof(struct entry));
		entries[i]->item = (struct item){ ITEM_VOLUME, .tenant = "acme" };
		list_append(&catalog->entries, &entries[i]->node);
	}
	assert_false(quota_takes_item(&broker, "acme", 1, &obstacle));
	assert_contains(obstacle.message, "a tenant keeps at most 10000");
	assert_true(quota_takes_item(&broker, "other", 1, &obstacle));
	for (size_t i = 0; i < ARRAY_LEN(entries); i++) {
		list_remove(&entries[i]->node);
		free(entries[i]);
	}
}

static void reasons_that_are_remembered(void **state)
{
	cleanup_standing struct standing *s = standing_plain(caller.tenant);

	(void)state;
	for (int i = 0; i <= 1024; i++) {
		sprintf(s->sandbox, "s%d", i);
		endings_remember(s, "it died");
		obstacle.message[0] = '\0';
		endings_explain(&broker, &caller, "s0", &obstacle);
		assert_int_equal(strstr(obstacle.message, "it died") != NULL, i < 1024);
	}
}

/* It lasts until the next call. */
static struct span policy_naming(size_t names, size_t last_len)
{
	static uint8_t room[POLICY_BYTES_MAX];
	static char text[64 * KIB];
	struct buf policy = { room, 0, sizeof(room), room, sizeof(room) };
	char *end = stpcpy(text, "templates:\n");
	struct error err;

	for (size_t i = 1; i <= names; i++)
		end += sprintf(end, "- t%0*d\n", i < names ? 200 : (int)last_len, 0);
	if (policy_compile(span_text(text), &policy, NULL, &err) < 0)
		fail_msg("%s", err.text);
	return buf_span(&policy);
}

static struct span policy_of(size_t bytes)
{
	size_t least = policy_naming(1, 1).len, step = policy_naming(2, 1).len - least;

	return policy_naming(1 + (bytes - least) / step, 1 + (bytes - least) % step);
}

static void policies_of_one_sandbox(void **state)
{
	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_standing struct standing *s = standing_plain("acme");

		assert_true(standing_narrow(s, policy_of(30000), &obstacle));

		size_t overhead = s->levels.len - 30000;

		assert_true(standing_narrow(s, policy_of(20000), &obstacle));

		size_t room = 64 * KIB - s->levels.len - overhead;

		assert_int_equal(standing_narrow(s, policy_of(room + past), &obstacle), !past);
	}
	assert_contains(obstacle.message, "64 KiB together");
}

static void different_rules_for_files(void **state)
{
	const struct deed deed = { DEED_COMMAND, .words = STRINGS("ls") };
	struct authority a = { .count = 0 };
	struct buf policies[15 + 1];
	struct span terms;
	struct error err;
	char text[64];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
		policies[i] = BUF_INIT(POLICY_BYTES_MAX);
		sprintf(text, "files: {read: [/d%zu]}", i);
		assert_int_equal(policy_compile(span_text(text), &policies[i], NULL, &err), 0);
		a.levels[a.count++] = (struct level){ LEVEL_SANDBOX,
						      .policy = buf_span(&policies[i]) };
		assert_int_equal(terms_make(&a, &deed, false, span_of(NULL, 0), &terms, &obstacle),
				 i < 15);
	}
	assert_contains(obstacle.message, "over 15 different");
	for (size_t i = 0; i < ARRAY_LEN(policies); i++)
		buf_done(&policies[i]);
}

static void text_and_variables_of_a_policy(void **state)
{
	static char text[64 * KIB + 1];
	struct error err;

	(void)state;
	for (int past = 0; past < 2; past++) {
		cleanup_buf struct buf padded = BUF_INIT(POLICY_BYTES_MAX), listed = padded;

		memset(text, '#', sizeof(text));
		memcpy(text, "cpus: 1\n", 8);
		assert_int_equal(policy_compile(span_of(text, 64 * KIB + past), &padded, NULL,
						&err) < 0,
				 past);
		assert_true(!past || strstr(err.text, "64 KiB"));

		char *end = stpcpy(text, "commands:\n env:\n");

		for (int i = 0; i < 128 + past; i++)
			end += sprintf(end, " - A%d\n", i);
		assert_int_equal(policy_compile(span_text(text), &listed, NULL, &err) < 0, past);
	}
	assert_contains(err.text, "at most 128");
}

/* The broker's turn does not end, as that takes longer with each that waits. */
static void hurry(struct broker_msg *m)
{
	m->id = ++last_id;
	m->peer = caller;
	broker_answer(&broker, m);
}

static void uploads_of_a_node(void **state)
{
	static struct broker_msg m = {
		BROKER_ASK_TEMPLATE, .library = { TEMPLATE_UPLOAD, .upload = "files", .bytes = 1 }
	};
	const struct room room = { 1024, 8, 0, "a node 1024" };
	struct rlimit files;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
	files.rlim_cur = MAX(files.rlim_cur, 3U * room.count);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);
	for (int i = 0; i < room.count; i++) {
		act_as(tenant_of(&room, i), "client");
		hurry(&m);
		expect_with(BROKER_UPLOAD, last_id, 2);
	}
	expect_no(ask_with(&m), REFUSED_BUSY, room.words);
	assert_int_equal(errands.count, 32);
	depot_does(DEPOT_APPEND);
	assert_int_equal(errands.count, 32);
	list_for_each(struct change, c, &broker.changes.list)
		change_abort(&broker, c);
	depot_dies();
}

/* As a new depot lists them, oldest first. Their ids are their numbers. */
static void list_stock(const struct stock *s, const struct room *room, int count, uint64_t bytes)
{
	struct item item = { s->kind, .stored_bytes = bytes };

	depot_dies();
	disk.count = 0;
	assert_true(stock_encode(s, &item.record, &obstacle));
	for (int i = 0; i < count; i++) {
		sprintf(item.id, "%d", i);
		strcpy(item.tenant, tenant_of(room, i));
		item.created_ms = i;
		catalog_put(&broker, &item, false);
	}
	depot_lists();
}

static void cache_of_a_node(void **state)
{
	const struct room room = { 8192, 4, 0, "" };

	(void)state;
	list_stock(&(struct stock){ ITEM_LAYER, .name = "key" }, &room, room.count - 1, 0);
	upload("last", 1);
	assert_non_null(catalog_get(&broker, "0"));
	upload("more", 1);
	assert_null(catalog_get(&broker, "0"));
	assert_int_equal(broker.catalog.count, room.count);
}

/* The oldest goes if the newer ones have it all. */
static void records_in_the_cache(void **state)
{
	const struct stock s = { ITEM_LAYER, .name = "key",
				 .note = span_of(zeros, LAYER_NOTE_MAX) };
	const struct room room = { 0, 4, 0, "" };
	struct item item = { .kind = ITEM_LAYER };

	(void)state;
	assert_true(stock_encode(&s, &item.record, &obstacle));

	int count = (32 * MIB - 1) / entry_cost_bytes(&item) + 1;

	for (int past = 0; past < 2; past++) {
		list_stock(&s, &room, count + past, 0);
		upload("files", 1);
		assert_int_equal(catalog_get(&broker, "0") == NULL, past);
		assert_non_null(catalog_get(&broker, "1"));
	}
}

static void bytes_in_a_tenants_cache(void **state)
{
	const struct room room = { 4, 1, 0, "" };

	(void)state;
	act_as(tenant_of(&room, 0), "client");
	for (int past = 0; past < 2; past++) {
		list_stock(&(struct stock){ ITEM_LAYER, .name = "key" }, &room, room.count,
			   64 * GIB - 1);
		upload("files", room.count + past);
		assert_int_equal(catalog_get(&broker, "0") == NULL, past);
	}
}

static const struct stock small_version = { ITEM_TEMPLATE, .name = "app", .version = "v1",
					    .spec = { 1, 64 * MIB,
						      .disk_bytes = SANDBOX_DISK_MIN } };

static void versions_of_a_tenant(void **state)
{
	const struct room room = { 4096, 1, 0, "at most 4096 versions" };

	(void)state;
	act_as(tenant_of(&room, 0), "client");
	list_stock(&small_version, &room, room.count - 1, 0);
	new_build("app", NO_TAGS);
	list_stock(&small_version, &room, room.count, 0);
	expect_no(ask_named(TEMPLATE_BUILD_NEW, "app", NO_TAGS), REFUSED_OVER_QUOTA, room.words);
	act_as("other", "client");
	new_build("app", NO_TAGS);
}

static void changes_to_a_tenants_templates(void **state)
{
	static struct broker_msg m = { BROKER_ASK_TEMPLATE,
				       .library = { TEMPLATE_TAG, .name = "app:v1" } };
	const struct room room = { 256, 1, 0, "at most 256 changes" };

	(void)state;
	m.library.tags = STRINGS("new");
	act_as(tenant_of(&room, 0), "client");
	list_stock(&small_version, &room, 1, 0);
	for (int i = 0; i < room.count; i++)
		hurry(&m);
	expect_silence();
	expect_no(ask_with(&m), REFUSED_BUSY, room.words);
	list_for_each(struct change, c, &broker.changes.list)
		change_abort(&broker, c);
	link_gateway();
	depot_dies();
}

static void size_of_a_root(void **state)
{
	const struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	const struct build_msg lower = layer_for(hand, "lower", "");
	struct build_msg m = about(BUILD_STORE, "upper", lower.layer);

	(void)state;
	m.bytes = 64 * GIB - LAYER_BYTES + 1;
	hand_is_refused(hand, m, "at most 64 GiB");
	m.bytes--;
	assert_int_equal(hand_gets(hand, m).bytes, 64 * GIB);
	cancel_build(made.id);
}

/* Those that the depot fails count too. */
static void layers_that_a_build_stores(void **state)
{
	const struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg m;

	(void)state;
	for (int i = 0; i < 1024 - 1; i++) {
		hand_says(hand, about(BUILD_STORE, "key", ""));
		depot_answers(next_errand(DEPOT_APPEND), DEPOT_FULL);
		assert_int_equal(hand_hears(hand, &m), 0);
	}
	hand_gets(hand, about(BUILD_STORE, "key", ""));
	hand_is_refused(hand, about(BUILD_STORE, "key", ""), "at most 1024 layers");
	cancel_build(made.id);
}

static void requests_of_a_build(void **state)
{
	const struct build_status made = submit("app", NO_TAGS, "");
	int hand = take_hand();
	struct build_msg m;

	(void)state;
	for (int i = 0; i < 8192; i++) {
		hand_says(hand, about(BUILD_FIND_LAYER, "key", ""));
		assert_int_equal(hand_hears(hand, &m), 0);
		assert_int_equal(m.type, BUILD_YES);
	}
	hand_says(hand, about(BUILD_FIND_LAYER, "key", ""));
	assert_failed(made.id, "at most 8192 times");
}

static struct recruit recruit_of(int number)
{
	struct recruit r = { "app", "acme", .root_id = "root", .spec = small_version.spec };

	sprintf(r.item, "i%d", number);
	return r;
}

static void templates_that_are_kept_warm(void **state)
{
	(void)state;
	core.node.pool_bytes = 64 * GIB;
	send_status(0);
	for (int i = 0; i <= 128; i++) {
		const struct recruit r = recruit_of(i);

		assert_int_equal(enlist_fits(&broker, &r, 1, NULL, &obstacle), i < 128);
		if (i < 128)
			enlist_keep_warm(&broker, &r, 1);
		tend();
	}
	assert_int_equal(obstacle.reason, REFUSED_CONFLICT);
	assert_contains(obstacle.message, "keeps 128 of its users' templates warm");
}

static void note_problem(struct broker *b, void *text, const char *problem)
{
	(void)b;
	strcpy(text, problem);
}

static void wait_of_a_build_for_the_pool(void **state)
{
	const struct recruit r = recruit_of(0);
	char problem[sizeof(obstacle.message)] = "";

	(void)state;
	assert_non_null(enlist_bake(&broker, &r, note_problem, problem));
	wait_ms(30 * 60 * 1000 - 1);
	assert_string_equal(problem, "");
	wait_ms(1000);
	assert_contains(problem, "in 30 minutes");
}

static uint64_t ask_usage(void)
{
	return ask_storage("", (struct storage_request){ .action = STORAGE_USAGE });
}

/* The others are only counted, since each turn visits them all. */
static void work_on_what_is_stored(void **state)
{
	(void)state;
	broker.changes.count = 8192;
	expect_no(ask_usage(), REFUSED_BUSY, "at most 8192");
	broker.changes.count--;
	expect_with(BROKER_STORED, ask_usage(), 0);
	broker.changes.count = 0;

	broker.depot.count = 256;
	expect_no(ask_volume(), REFUSED_BUSY, "256 requests for its disk");
	broker.depot.count--;
	expect_stored(played(ask_volume()));
	broker.depot.count = 0;
}

static void requests_that_wait_for_what_is_stored(void **state)
{
	static const struct room rooms[] = { { 4096, 1, 0, "" }, { 512, 1, 32 * KIB, "" } };
	static struct broker_msg m = { BROKER_ASK_USE, .use.action = USE_EXEC };

	(void)state;
	for (int shown = 0; shown < 2; shown++) {
		cleanup_buf struct buf bare = BUF_INIT(CHANNEL_MESSAGE_MAX);

		m.use.pass.caller = shown ? CALLER_HOLDER : CALLER_ANONYMOUS;
		m.deed.len = 0;
		assert_int_equal(wire_encode(broker_msg_fields, &m, &bare), 0);
		for (const struct room *room = rooms; room < rooms + ARRAY_LEN(rooms); room++) {
			int most = shown ? room->count : room->count / 2;

			m.deed = span_of(zeros, room->weight ? room->weight - bare.len : 0);
			for (int i = 0; i <= most; i++)
				assert_int_equal(later_ask(&broker, &m, "", &obstacle), i < most);
			pending_cancel(&broker, m.id);
		}
	}
}

static void wait_for_what_is_stored(void **state)
{
	(void)state;
	depot_dies();

	uint64_t id = ask_usage();

	wait_ms(55000 - 1);
	expect_silence();
	wait_ms(1);
	expect_no(id, REFUSED_NOT_READY, "its depot is starting");
}

static void saves_of_a_tenant_that_wait_for_a_slot(void **state)
{
	const struct stored copy = expect_stored(played(ask_for_forks(create().id)));
	static struct broker_msg m = { BROKER_ASK_STORAGE,
				       .storage = { STORAGE_FORK, .life_ms = LIFE_MS } };

	(void)state;
	strcpy(m.storage.name, copy.id);
	for (int i = 0; i < 256; i++)
		hurry(&m);
	turn();
	expect_silence();
	expect_no(ask_with(&m), REFUSED_POOL_FULL, "queue of 256 saves");
	link_gateway();
	turn();
	depot_does_all();
}

static void time_for_forks_to_start(void **state)
{
	order.life_ms = 3600 * 1000;

	const struct stored copy = expect_stored(played(ask_for_forks(create().id)));

	(void)state;
	wait_ms(10 * 60 * 1000 - 1);
	expect_sandbox(played(ask_about("", STORAGE_FORK, copy.id)));
	wait_ms(1);
	expect_no(played(ask_about("", STORAGE_FORK, copy.id)), REFUSED_FAILED, "has gone");
}

static void paths_and_command_for_the_agent(void **state)
{
	static char words[44 * KIB];
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct deed deed = { DEED_COMMAND, .words = span_of(words, 1) };
	struct span terms;
	struct error err;

	(void)state;
	assert_int_equal(policy_compile(span_text("{commands: {allow: [ls]}, files: {read: [/d]}}"),
					&policy, NULL, &err),
			 0);

	const struct authority a = { 1, { { LEVEL_SANDBOX, .policy = buf_span(&policy) } } };

	assert_true(terms_make(&a, &deed, false, span_of(NULL, 0), &terms, &obstacle));
	deed.words.len += sizeof(words) - terms.len;
	assert_true(terms_make(&a, &deed, false, span_of(NULL, 0), &terms, &obstacle));
	assert_int_equal(terms.len, sizeof(words));
	deed.words.len++;
	assert_false(terms_make(&a, &deed, false, span_of(NULL, 0), &terms, &obstacle));
	assert_int_equal(obstacle.reason, REFUSED_BY_POLICY);
	assert_contains(obstacle.message, "over 44 KiB together");
}

static void what_comes_with_an_approval(void **state)
{
	static char text[36 * KIB];
	struct petition petition = { &caller,
				     .deed = &(struct deed){ DEED_COMMAND, .words = STRINGS("ls") },
				     .ruling = &(struct ruling){ VERDICT_ASK, "the rule" } };
	char id[APPROVAL_ID_SIZE];

	(void)state;
	memset(text, 'a', sizeof(text));
	for (int past = 0; past < 2; past++) {
		cleanup_json json_t *context = json_pack(
			"{s:s%}", "k", text, sizeof(text) - strlen("{\"k\":\"\"}") + past);

		petition.context = context;
		assert_int_equal(approvals_clear(&broker, NULL, &petition, id, &obstacle),
				 past ? CLEARANCE_REFUSED : CLEARANCE_AWAITED);
	}
	assert_int_equal(obstacle.reason, REFUSED_BY_POLICY);
	assert_contains(obstacle.message, "over 36 KiB");
}

/* Keys 1 to 4095, each revoked at the time of its number. */
static void struck_fields(struct wire *w, void *unused)
{
	(void)unused;
	wire_u64(w, &(uint64_t){ 0 });
	wire_u32(w, &(uint32_t){ 4096 - 1 });
	for (uint64_t number = 1; number < 4096; number++) {
		wire_u64(w, &number);
		wire_u64(w, &number);
		wire_u64(w, &(uint64_t){ INT64_MAX });
	}
}

/* The file is written by hand, since each revocation rewrites it. */
static void revoked_keys_that_are_remembered(void **state)
{
	static const struct state_format format = { "list", ".revoked", "kilnrvkd", 1, MIB };
	char id[KEY_ID_SIZE], never[KEY_ID_SIZE];
	struct error err;

	(void)state;
	assert_int_equal(state_file_write(logbook.dir, &format, "acme", struck_fields, NULL, &err),
			 0);
	key_id_of("ffffffffffffffff", never);
	for (int past = 0; past < 2; past++) {
		key_id_of(past ? "bbbbbbbbbbbbbbbb" : "aaaaaaaaaaaaaaaa", id);
		assert_int_equal(struck_keys_add(logbook.dir, "acme", id, INT64_MAX, &err), 0);
		assert_int_equal(struck_keys_check(logbook.dir, "acme", never, 1, &err),
				 past ? -EKEYREVOKED : 0);
	}
	assert_contains(err.text, "over 4096 keys");
	assert_int_equal(struck_keys_check(logbook.dir, "acme", never, 2, &err), 0);
}

static void output_of_a_familys_children(void **state)
{
	cleanup_standing struct standing *child = standing_plain("acme");

	(void)state;
	child->parent = standing_plain("acme");
	assert_true(allowance_keeps_output(&broker, child, 4 * MIB - 1));
	assert_true(allowance_keeps_output(&broker, child, 1));
	assert_false(allowance_keeps_output(&broker, child, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scene_test(keys_in_force),
		cmocka_unit_test(open_approvals),
		cmocka_unit_test(closed_approvals),
		scene_test(requests_that_wait_for_approval),
		yard_test(builds_that_are_open_or_known),
		yard_test(recipes_that_wait),
		yard_test(builds_that_join),
		scene_test(transfers_of_a_node),
		scene_test(stored_items),
		scene_test(reasons_that_are_remembered),
		cmocka_unit_test(policies_of_one_sandbox),
		cmocka_unit_test(different_rules_for_files),
		cmocka_unit_test(text_and_variables_of_a_policy),
		yard_test(uploads_of_a_node),
		yard_test(cache_of_a_node),
		yard_test(records_in_the_cache),
		yard_test(bytes_in_a_tenants_cache),
		yard_test(versions_of_a_tenant),
		yard_test(changes_to_a_tenants_templates),
		yard_test(size_of_a_root),
		yard_test(layers_that_a_build_stores),
		yard_test(requests_of_a_build),
		yard_test(templates_that_are_kept_warm),
		yard_test(wait_of_a_build_for_the_pool),
		scene_test(work_on_what_is_stored),
		scene_test(requests_that_wait_for_what_is_stored),
		scene_test(wait_for_what_is_stored),
		scene_test(saves_of_a_tenant_that_wait_for_a_slot),
		scene_test(time_for_forks_to_start),
		cmocka_unit_test(paths_and_command_for_the_agent),
		scene_test(what_comes_with_an_approval),
		scene_test(revoked_keys_that_are_remembered),
		scene_test(output_of_a_familys_children),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
