/* Exports and imports: what leaves the node, and what an archive can bring about. */
#include "supervisor/broker/storage/archive.h"

#include "supervisor/broker/network/vault.h"
#include "tests/broker/record_laws.h"
#include "tests/broker/scenery.h"

#define STRINGS(text) span_of(text, sizeof(text))

static struct stored arrived;

/* Plays it out, and leaves its outcome in the answer. Returns whether it succeeded. */
static bool finish_transfer(uint64_t id)
{
	expect_with(BROKER_STORED, id, 2);
	play_out();
	assert_int_equal(channel_receive(granted.fd[1], broker_msg_fields, &answer, NULL), 0);
	return answer.type == BROKER_STORED &&
	       wire_decode(stored_fields, &arrived, answer.page.records) == 0;
}

static void export_sandbox(const char *sandbox)
{
	uint64_t id = ask_about(sandbox, STORAGE_EXPORT, "");

	assert_recorded("export", "allowed");
	assert_true(finish_transfer(id));
}

static bool import(bool new_id)
{
	return finish_transfer(
		ask_storage("", (struct storage_request){ STORAGE_IMPORT, .new_id = new_id }));
}

static void import_is_refused(enum refusal_reason reason, const char *cause)
{
	size_t before = disk.count;

	assert_false(import(false));
	assert_contains(answer.refusal.message, cause);
	assert_int_equal(answer.refusal.reason, reason);
	assert_recorded("import", "refused");
	assert_int_equal(disk.count, before);
}

static bool parcel_holds(const char *text)
{
	return memmem(parcel.record, parcel.m.item.record.len, text, strlen(text));
}

static struct sandbox_record export_with_secrets(void)
{
	static struct egress_wish wish;

	wish = (struct egress_wish){
		.allow = STRINGS("a.test"),
		.proxy = { "proxy.test", 1080, "user", .password = "PASSWORD" },
		.credential_count = 2,
		.credentials = { { CREDENTIAL_SWAP, "KEY", .hosts = STRINGS("a.test"),
				   .header = "X-Key", .value = span_text("VALUE") },
				 { CREDENTIAL_SET, "X-Set", .hosts = STRINGS("a.test"),
				   .header = "X-Set", .value = span_text("HEADER") } },
	};
	wish_for(&wish);
	strcpy(order.idempotency.key, "IDEMPOTENT");

	struct sandbox_record made = create_paused();

	export_sandbox(made.id);
	return made;
}

static void archive_has_no_token_or_secret_and_gets_its_new_tenants(void **state)
{
	struct sandbox_record made = export_with_secrets();
	const char *secrets[] = { "PASSWORD",	"VALUE",	   "HEADER",
				  "IDEMPOTENT", made.access_token, made.traffic_token };
	struct secret key = { "other", "KEY", .hosts = STRINGS("b.test"), .header = "X-Own",
			      .value = span_text("own") };
	static struct vault vault;
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(secrets); i++) {
		assert_non_null(memmem(disk.at->record, sizeof(disk.at->record), secrets[i],
				       strlen(secrets[i])));
		assert_false(parcel_holds(secrets[i]));
	}
	assert_int_equal(mkdir("secrets", 0700), 0);
	assert_int_equal(vault_open(&vault, open("secrets", O_RDONLY | O_CLOEXEC), &err), 0);
	broker.vault = &vault;
	strcpy(caller.tenant, "other");
	import_is_refused(REFUSED_CONFLICT, "there is no secret KEY");
	assert_int_equal(vault_put(&vault, &key, &err), 0);
	assert_true(import(false));
	assert_true(span_equal(network_of(arrived.sandbox)->credentials->hosts, key.hosts));
	assert_true(looks_like_token(answer.sandbox.access_token));
	assert_string_not_equal(answer.sandbox.access_token, made.access_token);
	close(vault.dir);
	vault_close(&vault);
}

static void id_is_kept_if_free_and_only_its_own_tenant_hears_that_it_is_not(void **state)
{
	struct sandbox_record made = create();

	(void)state;
	expect_no(ask_about(made.id, STORAGE_EXPORT, ""), REFUSED_CONFLICT, "pause it");
	pause_it(made.id);
	export_sandbox(made.id);
	import_is_refused(REFUSED_CONFLICT, "already");
	for (int own = 1; own >= 0; own--) {
		strcpy(caller.tenant, own ? "acme" : "other");
		assert_true(import(own));
		assert_memory_equal(arrived.sandbox, "here", 4);
		use(arrived.sandbox, USE_CONNECT);
		depot_does(DEPOT_CHECK);
		assert_true(core.revivals->renamed);
		expect_sandbox(played(last_id));
	}
	strcpy(caller.tenant, "acme");
	expect_sandbox(played(use(made.id, USE_KILL)));
	assert_true(import(false));
	assert_state(made.id, "paused");
}

static void import_is_held_to_the_ceiling_and_no_visitor_starts_it(void **state)
{
	const struct sandbox_use visit = { USE_PORT, .pass.caller = CALLER_PREVIEW, .port = 80 };

	(void)state;
	allow("a.test");
	order.lifecycle.auto_resume = true;

	struct sandbox_record made = create_paused();

	export_sandbox(made.id);
	expect_with(BROKER_SANDBOX, played(ask_use_of(made.id, visit)), 1);
	expect_sandbox(use(made.id, USE_KILL));
	set_ceiling("b.test");
	import_is_refused(REFUSED_FORBIDDEN, "wider than this node allows");
	set_ceiling("a.test");
	assert_true(import(false));
	expect_no(ask_use_of(made.id, visit), REFUSED_PAUSED, made.id);
	expect_with(BROKER_SANDBOX, played(use(made.id, USE_EXEC)), 1);
}

static void archive_cannot_reach_a_volume_by_its_id(void **state)
{
	(void)state;
	mount_new_volume(VOLUME_WRITABLE);

	struct sandbox_record made = create_paused();

	export_sandbox(made.id);
	import_is_refused(REFUSED_CONFLICT, "whose one writer is");
	strcpy(caller.tenant, "other");
	import_is_refused(REFUSED_CONFLICT, "import that first");

	struct stored own = expect_stored(played(ask_volume()));

	assert_true(import(false));
	expect_no(use(arrived.sandbox, USE_CONNECT), REFUSED_CONFLICT, "--from-disk");
	ask_use_of(arrived.sandbox, (struct sandbox_use){ USE_CONNECT, .from_disk = true });
	depot_does(DEPOT_CHECK);
	core_revives(NULL);
	assert_string_equal(next_errand(DEPOT_OPEN)->m.item.id, own.id);
	expect_sandbox(played(last_id));
}

static void imported_volume_needs_a_free_name_and_gets_a_new_token(void **state)
{
	struct stored old = expect_stored(played(ask_volume()));
	struct storage_request q = { STORAGE_EXPORT, .kind = ITEM_VOLUME, .name = "data" };

	(void)state;
	assert_true(finish_transfer(ask_storage("", q)));
	assert_false(parcel_holds(old.token));
	import_is_refused(REFUSED_CONFLICT, "a volume data already");
	assert_true(finish_transfer(ask_about("", STORAGE_IMPORT, "copy")));
	q = (struct storage_request){ STORAGE_SHOW, .kind = ITEM_VOLUME, .name = "copy" };

	struct stored copy = expect_stored(ask_storage("", q));

	assert_true(looks_like_token(copy.token) && strcmp(copy.token, old.token) != 0);
}

static void few_transfers_are_open_at_once(void **state)
{
	(void)state;
	for (int i = 0; i < TENANT_ARCHIVES_MAX; i++)
		expect_with(BROKER_STORED, ask_about("", STORAGE_IMPORT, ""), 2);
	expect_refusal(ask_about("", STORAGE_IMPORT, ""), REFUSED_BUSY, true, "at most 8");
	strcpy(caller.tenant, "other");
	expect_with(BROKER_STORED, ask_about("", STORAGE_IMPORT, ""), 2);
	depot_dies();
}

static void record_that_no_export_could_have_made_is_refused(void **state)
{
	static const struct {
		const char *sound, *forged, *fault;
	} forgeries[] = {
		{ "n000", "../0", "(id)" },
		{ "base", "b\nse", "(template)" },
		{ "mask", "\r\nX:", "(host mask)" },
		{ "a.test", "\033.test", "(network)" },
		{ "text", "\xff\xff..", "(metadata)" },
	};

	(void)state;
	allow("a.test");
	strcpy(order.host_mask, "mask");
	order.metadata = STRINGS("k\0text");

	struct sandbox_record made = create_paused();

	export_sandbox(made.id);
	strcpy(caller.tenant, "other");
	for (size_t i = 0; i < ARRAY_LEN(forgeries); i++) {
		size_t len = strlen(forgeries[i].sound);
		char *at = memmem(parcel.record, sizeof(parcel.record), forgeries[i].sound, len);

		memcpy(at, forgeries[i].forged, len);
		import_is_refused(REFUSED_INVALID, forgeries[i].fault);
		memcpy(at, forgeries[i].sound, len);
	}
	parcel.m.item.kind = ITEM_CHECKPOINT;
	import_is_refused(REFUSED_INVALID, "does not describe its files");
	parcel.m.item.kind = ITEM_PAUSED;
	assert_true(import(false));
}

static void any_cut_or_altered_record_is_refused_or_sound(void **state)
{
	uint8_t bytes[sizeof(parcel.record)];
	int accepted = 0;

	(void)state;
	mount_new_volume(VOLUME_LAYERED);
	export_with_secrets();

	size_t len = parcel.m.item.record.len;

	for (size_t cut = 0; cut <= len + 1; cut++)
		assert_int_equal(check_record(span_of(parcel.record, cut)), cut == len);
	for (int i = 0; i < 3000; i++) {
		memcpy(bytes, parcel.record, len);
		for (uint32_t n = 1 + random_below(3); n > 0; n--)
			bytes[random_below(len)] = random_below(256);
		accepted += check_record(span_of(bytes, len));
	}
	assert_in_range(accepted, 30, 2000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scene_test(archive_has_no_token_or_secret_and_gets_its_new_tenants),
		scene_test(id_is_kept_if_free_and_only_its_own_tenant_hears_that_it_is_not),
		scene_test(import_is_held_to_the_ceiling_and_no_visitor_starts_it),
		scene_test(archive_cannot_reach_a_volume_by_its_id),
		scene_test(imported_volume_needs_a_free_name_and_gets_a_new_token),
		scene_test(few_transfers_are_open_at_once),
		scene_test(record_that_no_export_could_have_made_is_refused),
		scene_test(any_cut_or_altered_record_is_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
