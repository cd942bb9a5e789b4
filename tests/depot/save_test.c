#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/depot/rig.h"

static void assert_whole(const char *id)
{
	done(request(DEPOT_CHECK, id));
	assert_same_file(path_in(id, "state"), "state");
	assert_same_file(path_in(id, "memory"), "memory");
	assert_same_file(path_in(id, "disk"), "disk");
}

static void assert_nothing_stored(void)
{
	assert_int_equal(count_entries(DEPOT_ITEMS), 0);
	assert_int_equal(count_entries(DEPOT_DIR "/work"), 0);
}

static void save_holds_what_the_vmm_gave_and_is_listed_by_the_next_depot(void **state)
{
	struct answer a = save(save_request("a", ITEM_PAUSED));

	(void)state;
	assert_int_equal(a.m.type, DEPOT_DONE);
	assert_whole("a");
	assert_in_range(a.m.item.stored_bytes, 320 * KIB, 400 * KIB);
	assert_int_not_equal(stat_of(path_in("a", "disk")).st_ino, stat_of("disk").st_ino);
	assert_int_equal(stat_of(path_in("a", "base")).st_ino, stat_of(BASE_PATH).st_ino);
	assert_int_equal(stat_of(path_in("a", "root")).st_ino, stat_of(ROOT_PATH).st_ino);

	rig_restart(0);

	const struct item *item = listed_item("a");

	assert_int_equal(listed_count, 1);
	assert_string_equal(listed[0].record, "first record");
	assert_string_equal(item->tenant, "acme");
	assert_string_equal(item->problem, "");
	assert_true(item->kind == ITEM_PAUSED && item->has_memory && item->created_ms == 77);
	assert_int_equal(item->stored_bytes, a.m.item.stored_bytes);
	assert_whole("a");
}

static void save_of_the_disk_alone_takes_no_memory(void **state)
{
	struct depot_msg m = save_request("a", ITEM_CHECKPOINT);

	(void)state;
	m.item.has_memory = false;

	struct vmm v = vmm_begin(m);

	vmm_send_all(&v, true);
	assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, "base twice, unasked");
	assert_false(save(m).m.item.has_memory);
	assert_int_equal(count_entries(path_in("a", "")), 3);
}

static int items_at_sync_of(const char *path)
{
	for (int i = shared->sync_count - 1; i >= 0; i--)
		if (shared->syncs[i].inode == stat_of(path).st_ino)
			return shared->syncs[i].items;
	return -1;
}

static void new_files_are_synced_before_the_item_appears_and_its_name_after(void **state)
{
	static const char *const names[] = { "state", "memory", "disk", "manifest", "." };

	(void)state;
	shared->sync_count = 0;
	save(save_request("a", ITEM_PAUSED));
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		assert_int_equal(items_at_sync_of(path_in("a", names[i])), 0);
	assert_int_equal(items_at_sync_of(DEPOT_ITEMS), 1);
	assert_int_equal(shared->sync_count, ARRAY_LEN(names) + 1);

	shared->sync_count = 0;
	done(request(DEPOT_REMOVE, "a"));
	assert_int_equal(items_at_sync_of(DEPOT_ITEMS), 0);
	assert_int_equal(shared->sync_count, 1);
}

static void passing_save_costs_no_sync_until_something_lasting_needs_it(void **state)
{
	struct depot_msg m = save_request("a", ITEM_CHECKPOINT), copy = request(DEPOT_COPY, "b");

	(void)state;
	shared->sync_count = 0;
	m.passing = true;
	save(m);
	assert_whole("a");
	assert_int_equal(shared->sync_count, 0);
	strcpy(copy.source, "a");
	done(copy);
	assert_int_equal(items_at_sync_of(path_in("b", "memory")), 1);

	/* What a power cut may leave of it. */
	assert_int_equal(truncate(path_in("a", "manifest"), 0), 0);
	rig_restart(0);
	assert_true(listed_count == 1 && listed_item("b"));
	assert_whole("b");
	assert_tidy();
}

static void failed_sync_stores_nothing_and_leaves_the_vmm(void **state)
{
	(void)state;
	shared->sync_error = ENOSPC;
	assert_refused(save(save_request("a", ITEM_PAUSED)), DEPOT_FULL, "No space");
	assert_nothing_stored();
	assert_tidy();
	shared->sync_error = 0;
	save(save_request("a", ITEM_PAUSED));
	assert_whole("a");
}

static void low_disk_and_quota_refuse_a_save(void **state)
{
	struct depot_msg m = save_request("a", ITEM_PAUSED);
	uint64_t needed = save(save_request("first", ITEM_PAUSED)).m.item.stored_bytes;

	(void)state;
	shared->depot.low_bytes = 1ULL << 60;
	assert_refused(save(m), DEPOT_FULL, "state disk is full");
	done(request(DEPOT_REMOVE, "first"));
	shared->depot.low_bytes = 0;
	m.bytes_max = 100 * KIB;
	assert_refused(save(m), DEPOT_OVER_QUOTA, "quota");
	m.bytes_max = needed - 1;
	assert_refused(save(m), DEPOT_OVER_QUOTA, "quota");
	assert_nothing_stored();
	m.bytes_max = needed;
	assert_int_equal(save(m).m.type, DEPOT_DONE);
}

static void id_that_is_taken_is_refused(void **state)
{
	(void)state;
	save(save_request("a", ITEM_PAUSED));
	assert_refused(save(save_request("a", ITEM_PAUSED)), DEPOT_BROKEN, "exists");
	assert_whole("a");
}

static struct answer save_with_common(const char *id, int base, int root)
{
	struct vmm v = vmm_begin(save_request(id, ITEM_CHECKPOINT));

	vmm_pass(&v, SAVE_DISK, "disk", O_RDWR);
	vmm_say(&v, VMM_FILE, SAVE_BASE, 0, base);
	vmm_say(&v, VMM_FILE, SAVE_ROOT, 0, root);
	vmm_stream(&v, SAVE_STATE, "state");
	vmm_stream(&v, SAVE_MEMORY, "memory");
	return vmm_end(&v);
}

static void swept_bake_and_replaced_root_are_kept_and_not_charged(void **state)
{
	cleanup_close int base = open(BASE_PATH, O_RDONLY), root = open(ROOT_PATH, O_RDONLY);
	uint64_t charge = save_with_common("a", base, root).m.item.stored_bytes;

	(void)state;
	assert_int_equal(remove_tree("bakes/one"), 0);
	make_random_file(ROOT_PATH, COMMON_BYTES, 0644);
	assert_int_equal(save_with_common("b", base, root).m.item.stored_bytes, charge);
	assert_int_equal(stat_of(path_in("b", "base")).st_ino, inode_of(base));
	assert_int_equal(stat_of(path_in("b", "root")).st_ino, inode_of(root));
	done(request(DEPOT_REMOVE, "a"));
	assert_whole("b");
	done(request(DEPOT_REMOVE, "b"));
	assert_tidy();

	/* Now only the vmm has them. */
	assert_int_equal(save_with_common("c", base, root).m.item.stored_bytes, charge);

	cleanup_close int kept = open(path_in("c", "root"), O_RDONLY);

	assert_same_bytes(kept, root);
	assert_whole("c");
}

static void file_that_the_vmm_can_change_is_never_shared_and_always_charged(void **state)
{
	(void)state;
	make_random_file("own", COMMON_BYTES, 0600);

	cleanup_close int writable = open("own", O_RDWR), readable = open("own", O_RDONLY);
	struct answer a = save_with_common("a", writable, readable);

	assert_true(a.m.item.stored_bytes > 2 * COMMON_BYTES);
	assert_int_equal(stat_of("own").st_nlink, 1);
	assert_int_equal(ftruncate(writable, 0), 0);
	assert_whole("a");
}

static void bad_descriptors_are_refused(void **state)
{
	const int fds[] = {
		open(".", O_RDONLY),	  open("disk", O_PATH),
		open("disk", O_WRONLY),	  open("/dev/zero", O_RDONLY),
		memfd_create("other", 0), socket(AF_UNIX, SOCK_STREAM, 0),
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(fds); i++) {
		struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

		vmm_say(&v, VMM_FILE, SAVE_DISK, 0, fds[i]);
		assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, "disk is no readable file");
		close(fds[i]);
	}
	assert_nothing_stored();
}

static void words_out_of_order_are_refused(void **state)
{
	static const struct {
		bool after_all, with_fd;
		int type, file;
		uint64_t bytes;
		const char *words;
	} cases[] = {
		{ true, true, VMM_FILE, SAVE_DISK, 0, "disk twice" },
		{ true, false, VMM_BYTES, SAVE_MEMORY, 0, "memory twice" },
		{ false, true, VMM_FILE, SAVE_STATE, 0, "wrong way" },
		{ false, false, VMM_FILE, SAVE_DISK, 0, "wrong way" },
		{ false, false, VMM_BYTES, SAVE_DISK, 0, "wrong way" },
		{ false, true, VMM_BYTES, SAVE_STATE, 0, "wrong way" },
		{ false, false, VMM_BYTES, SAVE_STATE, 64 * MIB + 1, "more than 64 MiB" },
		{ false, false, VMM_BYTES, SAVE_MEMORY, UINT64_MAX, "more than" },
		{ false, false, VMM_WARM, 0, 0, "bad message" },
		{ false, true, VMM_FILE, SAVE_DISK, 0, "lacks the file state" },
		{ false, false, VMM_BYTES, SAVE_STATE, 0, "lacks the file memory" },
	};
	cleanup_close int disk = open("disk", O_RDWR);

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

		if (cases[i].after_all)
			vmm_send_all(&v, true);
		vmm_say(&v, cases[i].type, cases[i].file, cases[i].bytes,
			cases[i].with_fd ? disk : -1);
		assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, cases[i].words);
	}
	assert_nothing_stored();
}

static void vmm_that_fails_stalls_or_goes_stores_nothing(void **state)
{
	const struct vmm_msg failure = { .type = VMM_FAILED, .problem = "it \033broke" };
	struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

	(void)state;
	channel_send(v.channel, vmm_msg_fields, &failure, NULL);
	assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, "it \\x1bbroke");

	v = vmm_begin(save_request("a", ITEM_PAUSED));
	vmm_say(&v, VMM_BYTES, SAVE_STATE, 10, -1);
	close_fd(&v.stream);
	assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, "state ended early");

	shared->depot.stall_ms = 20;
	v = vmm_begin(save_request("a", ITEM_PAUSED));
	vmm_say(&v, VMM_BYTES, SAVE_STATE, 10, -1);
	assert_refused(vmm_end(&v), DEPOT_GUEST_FAULT, "state stalled");

	shared->depot.first_word_ms = 20;
	v = vmm_begin(save_request("a", ITEM_PAUSED));
	assert_refused(answer_to(v.id), DEPOT_GUEST_FAULT, "save stalled");
	assert_nothing_stored();
}

static void pause_of_a_vmm_that_cannot_be_ended_is_undone(void **state)
{
	struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

	(void)state;
	vmm_send_all(&v, true);
	shutdown(v.channel, SHUT_RD);
	vmm_say(&v, VMM_SAVED, 0, 0, -1);
	assert_refused(answer_to(v.id), DEPOT_GUEST_FAULT, "does not listen");
	assert_nothing_stored();
}

static void requests_on_one_item_keep_their_order_and_hold_up_no_other(void **state)
{
	struct vmm v = vmm_begin(save_request("a", ITEM_CHECKPOINT));
	struct depot_msg copy = request(DEPOT_COPY, "b");

	(void)state;
	strcpy(copy.source, "a");

	uint64_t copying = ask(copy, -1, -1), removing = ask(request(DEPOT_REMOVE, "a"), -1, -1);

	make_volume("other");
	vmm_send_all(&v, true);
	assert_int_equal(vmm_end(&v).m.type, DEPOT_DONE);
	assert_int_equal(answer_to(copying).m.type, DEPOT_DONE);
	assert_int_equal(answer_to(removing).m.type, DEPOT_DONE);
	assert_whole("b");
	refused(request(DEPOT_CHECK, "a"), DEPOT_MISSING, "nothing is stored as a");
}

static void killed_depot_leaves_a_save_whole_or_absent(void **state)
{
	(void)state;
	for (int round = 0; round < 20; round++) {
		struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

		vmm_send_all(&v, true);
		vmm_say(&v, VMM_SAVED, 0, 0, -1);
		usleep(random_below(3000));
		rig_restart(SIGKILL);
		assert_int_equal(count_entries(DEPOT_DIR "/work"), 0);
		if (vmm_hear(&v) == VMM_FINISH)
			assert_int_equal(listed_count, 1);
		if (listed_count > 0) {
			assert_whole("a");
			done(request(DEPOT_REMOVE, "a"));
		}
		close(v.channel);
		close(v.stream);
	}
	assert_tidy();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(save_holds_what_the_vmm_gave_and_is_listed_by_the_next_depot),
		depot_test(save_of_the_disk_alone_takes_no_memory),
		depot_test(new_files_are_synced_before_the_item_appears_and_its_name_after),
		depot_test(passing_save_costs_no_sync_until_something_lasting_needs_it),
		depot_test(failed_sync_stores_nothing_and_leaves_the_vmm),
		depot_test(low_disk_and_quota_refuse_a_save),
		depot_test(id_that_is_taken_is_refused),
		depot_test(swept_bake_and_replaced_root_are_kept_and_not_charged),
		depot_test(file_that_the_vmm_can_change_is_never_shared_and_always_charged),
		depot_test(bad_descriptors_are_refused),
		depot_test(words_out_of_order_are_refused),
		depot_test(vmm_that_fails_stalls_or_goes_stores_nothing),
		depot_test(pause_of_a_vmm_that_cannot_be_ended_is_undone),
		depot_test(requests_on_one_item_keep_their_order_and_hold_up_no_other),
		depot_test(killed_depot_leaves_a_save_whole_or_absent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
