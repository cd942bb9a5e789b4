#include "tests/depot/rig.h"

#define MARK_AT (5 * MIB)

static int open_volume(const char *id, enum depot_access access)
{
	return done(open_request(id, access)).fd;
}

static void mark(int fd, char letter)
{
	assert_int_equal(pwrite_all(fd, &letter, 1, MARK_AT), 0);
}

static char mark_of(int fd)
{
	char letter;

	assert_int_equal(pread_all(fd, &letter, 1, MARK_AT), 0);
	return letter;
}

static char present_mark(void)
{
	cleanup_close int fd = open_volume("v", ACCESS_READ);

	return mark_of(fd);
}

static struct answer commit(int draft, uint64_t generation, uint64_t bytes_max)
{
	struct depot_msg m = request(DEPOT_COMMIT, "v");

	m.item.generation = generation;
	m.bytes_max = bytes_max;
	return answer_to(ask(m, dup(draft), -1));
}

static void new_volume_is_a_sparse_clone_of_the_blank(void **state)
{
	struct answer a = make_volume("v");
	cleanup_close int fd = open_volume("v", ACCESS_READ);
	char text[8];

	(void)state;
	assert_true(a.m.item.size_bytes == VOLUME_BYTES_MIN && a.m.item.generation == 1);
	assert_int_equal(a.m.item.stored_bytes, 8 * KIB);
	assert_int_equal(pread_all(fd, text, sizeof(text), 700 * KIB), 0);
	assert_string_equal(text, "journal");
	assert_int_equal(lseek(fd, 0, SEEK_END), VOLUME_BYTES_MIN);
}

static void volume_is_refused_for_its_size_the_quota_the_disk_or_a_bad_blank(void **state)
{
	struct depot_msg m = request(DEPOT_MAKE_VOLUME, "v");

	(void)state;
	m.item.kind = ITEM_VOLUME;
	m.item.size_bytes = VOLUME_BYTES_MIN - MIB;
	refused(m, DEPOT_BROKEN, "less than 128 MiB");
	m.item.size_bytes = m.bytes_max = GIB;
	m.bytes_max--;
	refused(m, DEPOT_OVER_QUOTA, "1024 MiB");
	m.bytes_max++;
	shared->depot.low_bytes = 1ULL << 60;
	refused(m, DEPOT_FULL, "full");
	shared->depot.low_bytes = 0;
	done(m);

	/* The one that was unpacked is of another release now, and goes. */
	assert_int_equal(count_entries(DEPOT_DIR), 4);
	assert_int_equal(truncate("blank.gz", 100), 0);
	strcpy(m.item.id, "w");
	refused(m, DEPOT_BROKEN, "unpack the blank volume");
	assert_int_equal(count_entries(DEPOT_DIR), 3);
	assert_tidy();
}

static void readers_share_a_generation_that_no_writer_changes(void **state)
{
	(void)state;
	make_volume("v");

	cleanup_close int first = open_volume("v", ACCESS_READ),
			  second = open_volume("v", ACCESS_READ);
	struct answer writer = done(open_request("v", ACCESS_WRITE));

	assert_int_equal(inode_of(first), inode_of(second));
	assert_int_equal(fcntl(first, F_GETFL) & O_ACCMODE, O_RDONLY);
	assert_int_equal(writer.m.item.generation, 2);
	assert_string_equal(writer.record, "first record");
	mark(writer.fd, 'w');
	assert_int_equal(mark_of(first), 0);

	/* A later reader may replay the journal, in a copy of its own. */
	cleanup_close int third = open_volume("v", ACCESS_READ);

	assert_int_equal(mark_of(third), 'w');
	mark(third, 'r');
	assert_int_equal(mark_of(writer.fd), 'w');
	close(writer.fd);
	rig_restart(0);
	assert_string_equal(listed_item("v")->problem, "");
	assert_int_equal(listed_item("v")->stored_bytes, 12 * KIB);
	assert_int_equal(present_mark(), 'w');
}

static void writer_keeps_others_out_also_after_a_restart(void **state)
{
	struct depot_msg patient = open_request("v", ACCESS_WRITE);

	(void)state;
	make_volume("v");

	int writer = open_volume("v", ACCESS_WRITE);

	rig_restart(0);
	refused(open_request("v", ACCESS_WRITE), DEPOT_IN_USE, "is writing to the volume v");
	refused(open_request("v", ACCESS_DRAFT), DEPOT_IN_USE, "is writing");
	refused(request(DEPOT_REMOVE, "v"), DEPOT_IN_USE, "is writing");
	patient.wait_ms = 60000;

	uint64_t waiting = ask(patient, -1, -1);

	make_volume("meanwhile");
	mark(writer, 'w');
	close(writer);

	struct answer next = answer_to(waiting);

	assert_true(mark_of(next.fd) == 'w' && next.m.item.generation == 3);
	refused(request(DEPOT_REMOVE, "v"), DEPOT_IN_USE, "is writing");
	close(next.fd);
	done(request(DEPOT_REMOVE, "v"));
	assert_tidy();
}

static void commit_stores_a_clone_of_a_draft_that_is_not_stale(void **state)
{
	struct depot_msg larger = open_request("v", ACCESS_DRAFT);

	(void)state;
	make_volume("v");
	larger.item.size_bytes = GIB;
	larger.bytes_max = GIB - 1;
	refused(larger, DEPOT_OVER_QUOTA, "quota");
	larger.bytes_max = GIB;

	cleanup_close int draft = done(larger).fd, rival = open_volume("v", ACCESS_DRAFT);

	mark(draft, 'd');
	assert_int_equal(present_mark(), 0);
	assert_refused(commit(draft, 1, GIB - 1), DEPOT_OVER_QUOTA, "quota");

	struct answer a = commit(draft, 1, GIB);

	assert_true(a.m.item.generation == 2 && a.m.item.size_bytes == GIB);
	mark(draft, 'x');
	assert_refused(commit(rival, 1, GIB), DEPOT_IN_USE, "changed since the push began");
	assert_refused(commit(rival, 2, GIB), DEPOT_GUEST_FAULT, "size");
	assert_int_equal(ftruncate(draft, GIB + 1), 0);
	assert_refused(commit(draft, 2, NO_QUOTA), DEPOT_GUEST_FAULT, "size");
	close(open_volume("v", ACCESS_WRITE));
	assert_refused(commit(draft, 2, NO_QUOTA), DEPOT_IN_USE, "changed since");
	assert_int_equal(present_mark(), 'd');
	assert_tidy();
}

static void save_keeps_what_it_has_in_its_bays(void **state)
{
	struct depot_msg bay = open_request("a", ACCESS_BAY);

	(void)state;
	make_volume("v");

	cleanup_close int clean = open_volume("v", ACCESS_READ);

	make_volume("w");

	cleanup_close int writer = open_volume("w", ACCESS_WRITE);
	cleanup_close int own = open_volume("w", ACCESS_READ);
	struct vmm v = vmm_begin(save_request("a", ITEM_PAUSED));

	mark(own, 'o');
	vmm_say(&v, VMM_FILE, SAVE_BAY, 0, clean);
	vmm_say(&v, VMM_FILE, SAVE_BAY + 1, 0, own);
	vmm_pass(&v, SAVE_BAY + 2, path_in("w", "image"), O_RDONLY);
	vmm_send_all(&v, true);
	vmm_end(&v);
	done(request(DEPOT_REMOVE, "v"));
	mark(own, 'x');
	mark(writer, 'x');

	for (bay.bay = 0; bay.bay < 3; bay.bay++) {
		cleanup_close int fd = done(bay).fd;

		assert_int_equal(mark_of(fd), bay.bay == 1 ? 'o' : 0);
		assert_int_equal(inode_of(fd) == inode_of(clean), bay.bay == 0);
		if (bay.bay == 1)
			mark(fd, 'x');
	}
	refused(bay, DEPOT_MISSING, "nothing in bay 3");
	done(request(DEPOT_CHECK, "a"));
}

static void altered_generation_is_refused(void **state)
{
	(void)state;
	make_volume("v");

	cleanup_close int behind = open(path_in("v", "image"), O_WRONLY);

	mark(behind, 'x');
	refused(open_request("v", ACCESS_READ), DEPOT_DAMAGED, "\"image\" was changed");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(new_volume_is_a_sparse_clone_of_the_blank),
		depot_test(volume_is_refused_for_its_size_the_quota_the_disk_or_a_bad_blank),
		depot_test(readers_share_a_generation_that_no_writer_changes),
		depot_test(writer_keeps_others_out_also_after_a_restart),
		depot_test(commit_stores_a_clone_of_a_draft_that_is_not_stale),
		depot_test(save_keeps_what_it_has_in_its_bays),
		depot_test(altered_generation_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
