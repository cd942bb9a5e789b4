#include <sys/socket.h>
#include <zlib.h>

#include "tests/depot/forge.h"
#include "tests/depot/rig.h"

static const struct forged_file disks[] = { { "disk", GIB, 0 }, { "root", 100, 0 }, {} };
static const uint8_t block[BLOCK_BYTES] = "a block";
static struct forge forge;

static int begin(struct depot_msg m, uint64_t *id)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	*id = ask(m, ends[1], -1);
	return ends[0];
}

static struct answer export(const char *item, struct buf *archive)
{
	struct depot_msg m = request(DEPOT_EXPORT, item);
	uint64_t id;

	m.item.record = span_text("exported");

	cleanup_close int stream = begin(m, &id);

	*archive = BUF_INIT(16 * MIB);
	assert_int_equal(read_all(stream, archive), 0);
	return answer_to(id);
}

static struct answer import_within(const char *item, struct span archive, uint64_t bytes_max)
{
	struct depot_msg m = request(DEPOT_IMPORT, item);
	uint64_t id;

	strcpy(m.item.tenant, "importer");
	m.bytes_max = bytes_max;

	int stream = begin(m, &id);

	write_all(stream, archive.data, archive.len);
	close(stream);
	return answer_to(id);
}

static struct answer import(const char *item, struct span archive)
{
	return import_within(item, archive, NO_QUOTA);
}

static void assert_same_saves(const char *a, const char *b)
{
	done(request(DEPOT_CHECK, b));
	for (int file = 0; file <= SAVE_ROOT; file++)
		assert_same_file(path_in(a, save_file_names[file]),
				 path_in(b, save_file_names[file]));
}

static void import_shares_the_nodes_files_and_lasts_only_once_amended(void **state)
{
	uint64_t charge = save(save_request("a", ITEM_CHECKPOINT)).m.item.stored_bytes;
	cleanup_buf struct buf archive;

	(void)state;
	make_random_file("templates/other/root.erofs", COMMON_BYTES, 0644);
	assert_int_equal(export("a", &archive).m.type, DEPOT_DONE);
	assert_in_range(archive.len, 2 * COMMON_BYTES, 2 * MIB);
	assert_null(memmem(archive.data, archive.len, "acme", 4));
	assert_refused(import_within("b", buf_span(&archive), charge - 1), DEPOT_OVER_QUOTA,
		       "quota");

	struct answer a = import_within("b", buf_span(&archive), charge);

	assert_string_equal(a.record, "exported");
	assert_string_equal(a.m.item.tenant, "importer");
	assert_true(a.m.item.kind == ITEM_CHECKPOINT && a.m.item.stored_bytes == charge);
	assert_int_equal(stat_of(path_in("b", "root")).st_ino, stat_of(ROOT_PATH).st_ino);
	assert_int_equal(stat_of(path_in("b", "base")).st_ino, stat_of(BASE_PATH).st_ino);
	import("c", buf_span(&archive));
	shared->sync_count = 0;
	done(request(DEPOT_AMEND, "b"));
	assert_true(shared->sync_count > count_entries(path_in("b", "")));
	rig_restart(0);
	assert_true(listed_count == 2 && !listed_item("c"));
	assert_same_saves("a", "b");
}

/* Roots with holes and a ragged end, beside a template's that is the same but for one byte, or none. */
static void imported_root_is_shared_only_if_it_is_the_same_in_every_byte(void **state)
{
	(void)state;
	for (int round = 0; round < 40; round++) {
		size_t size = 1 + random_below(200) * BLOCK_BYTES + random_below(2) * 4095;
		cleanup_free uint8_t *bytes = calloc(1, size);
		cleanup_buf struct buf archive;
		bool differs = round % 4;

		unlink(ROOT_PATH);

		cleanup_close int root = open(ROOT_PATH, O_WRONLY | O_CREAT, 0644);

		assert_int_equal(ftruncate(root, size), 0);
		for (int runs = random_below(6); runs > 0; runs--) {
			size_t at = random_below(size), len = random_below(size - at) / 2 + 1;

			memset(bytes + at, runs, len);
			assert_int_equal(pwrite_all(root, bytes + at, len, at), 0);
		}

		uint64_t charge = save(save_request("a", ITEM_PAUSED)).m.item.stored_bytes;

		export("a", &archive);
		bytes[round == 1 ? size - 1 : random_below(size)] ^= differs << 7;
		unlink(ROOT_PATH);
		assert_int_equal(file_write(AT_FDCWD, ROOT_PATH, span_of(bytes, size), 0644), 0);

		struct answer a = import("b", buf_span(&archive));
		struct stat st = stat_of(path_in("b", "root"));

		assert_same_saves("a", "b");
		assert_int_equal(st.st_ino != stat_of(ROOT_PATH).st_ino, differs);
		assert_int_equal(a.m.item.stored_bytes, charge + differs * st.st_blocks * 512);
		done(request(DEPOT_REMOVE, "a"));
		done(request(DEPOT_REMOVE, "b"));
	}
}

static void export_is_of_one_moment_though_the_volume_is_written_and_removed(void **state)
{
	static uint8_t data[2 * MIB];
	cleanup_buf struct buf archive = BUF_INIT(16 * MIB);
	uint64_t id;

	(void)state;
	make_volume("v");

	int writer = done(open_request("v", ACCESS_WRITE)).fd;

	memset(data, 'a', sizeof(data));
	assert_int_equal(pwrite_all(writer, data, sizeof(data), 8 * MIB), 0);

	cleanup_close int before = done(open_request("v", ACCESS_READ)).fd;
	cleanup_close int stream = begin(request(DEPOT_EXPORT, "v"), &id);

	assert_true(buf_read(&archive, stream, 1) == 1);
	assert_int_equal(pwrite_all(writer, "late", 4, 10 * MIB - 4), 0);
	close(writer);
	done(request(DEPOT_REMOVE, "v"));
	assert_tidy();
	assert_int_equal(read_all(stream, &archive), 0);
	assert_int_equal(answer_to(id).m.type, DEPOT_DONE);

	assert_refused(import_within("w", buf_span(&archive), VOLUME_BYTES_MIN - 1),
		       DEPOT_OVER_QUOTA, "128 MiB");
	assert_int_equal(import("w", buf_span(&archive)).m.item.kind, ITEM_VOLUME);

	cleanup_close int after = done(open_request("w", ACCESS_READ)).fd;

	assert_same_bytes(before, after);
	assert_int_equal(fcntl(after, F_GETFL) & O_ACCMODE, O_RDWR);
}

static void damaged_save_is_not_exported(void **state)
{
	cleanup_buf struct buf archive;

	(void)state;
	save(save_request("a", ITEM_PAUSED));
	assert_int_equal(truncate(path_in("a", "memory"), 0), 0);
	assert_refused(export("a", &archive), DEPOT_DAMAGED, "\"memory\"");
	assert_int_equal(archive.len, 0);
}

static void forge_small_save(void)
{
	forge_begin(&forge, 'p', disks);
	forge_frame(&forge, 'F', 0, span_text("root"));
	forge_frame(&forge, 'D', 0, span_of(block, 100));
	forge_frame(&forge, 'F', 0, span_text("disk"));
	forge_frame(&forge, 'E', 0, span_text(""));
}

static void every_truncation_changed_byte_and_addition_is_refused(void **state)
{
	struct buf *bytes = &forge.out;

	(void)state;
	forge_small_save();
	for (size_t at = 0; at < bytes->len; at++) {
		uint8_t change = 1 + random_below(255);

		assert_refused(import("a", span_of(bytes->data, at)), DEPOT_BAD_ARCHIVE,
			       "ended early");
		bytes->data[at] ^= change;
		assert_refused(import("a", buf_span(bytes)), DEPOT_BAD_ARCHIVE, "archive");
		bytes->data[at] ^= change;
	}
	buf_put(bytes, "", 1);
	assert_refused(import("a", buf_span(bytes)), DEPOT_BAD_ARCHIVE, "after its end");
	bytes->len--;
	bytes->data[8]++;
	assert_refused(import("a", buf_span(bytes)), DEPOT_BAD_ARCHIVE, "has version 2");
	bytes->data[8]--;
	assert_int_equal(count_entries(DEPOT_ITEMS), 0);
	assert_tidy();
	assert_string_equal(import("a", buf_span(bytes)).record, "forged record");
}

static void frames_out_of_place_are_refused_under_right_checksums(void **state)
{
	static const struct {
		char type;
		uint64_t at;
		size_t len;
		const char *name, *words;
	} cases[] = {
		{ 'D', 0, BLOCK_BYTES, NULL, "out of place in its file disk" },
		{ 'D', BLOCK_BYTES, BLOCK_BYTES, NULL, "out of place" },
		{ 'D', MIB + 1, BLOCK_BYTES, NULL, "out of place" },
		{ 'D', MIB, 1, NULL, "out of place" },
		{ 'D', MIB, 0, NULL, "out of place" },
		{ 'D', GIB, BLOCK_BYTES, NULL, "out of place" },
		{ 'D', -BLOCK_BYTES, BLOCK_BYTES, NULL, "out of place" },
		{ 'F', 0, 0, "disk", "repeated or unlisted" },
		{ 'F', 0, 0, "base", "repeated or unlisted" },
		{ 'F', 0, 0, "../manifest", "repeated or unlisted" },
		{ 'M', 0, 10, NULL, "unknown frame" },
		{ 'E', 0, 0, NULL, "lacks its file root" },
		{ 'D', GIB - BLOCK_BYTES, BLOCK_BYTES, NULL, NULL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		forge_begin(&forge, 'p', disks);
		forge_frame(&forge, 'F', 0, span_text("disk"));
		forge_frame(&forge, 'D', BLOCK_BYTES, span_of(block, BLOCK_BYTES));
		forge_frame(&forge, cases[i].type, cases[i].at,
			    cases[i].name ? span_text(cases[i].name) :
					    span_of(block, cases[i].len));
		forge_frame(&forge, 'F', 0, span_text("root"));
		forge_frame(&forge, 'E', 0, span_text(""));

		struct answer a = import("a", buf_span(&forge.out));

		if (cases[i].words)
			assert_refused(a, DEPOT_BAD_ARCHIVE, cases[i].words);
		else
			assert_int_equal(a.m.item.stored_bytes, 2 * BLOCK_BYTES);
	}
}

static void memory_must_be_sent_in_full_and_match_its_checksum(void **state)
{
	uint32_t sum = crc32(0, block, BLOCK_BYTES);
	const struct {
		uint64_t bytes, at;
		uint32_t sum;
		const char *words;
	} cases[] = {
		{ 512 * GIB, 0, sum, "memory does not match" },
		{ 2 * BLOCK_BYTES, BLOCK_BYTES, sum, "out of place" },
		{ BLOCK_BYTES, 0, sum + 1, "memory does not match" },
		{ BLOCK_BYTES, 0, sum, NULL },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const struct forged_file files[] = {
			{ "state", 0, 0 },
			disks[0],
			disks[1],
			{ "memory", cases[i].bytes, cases[i].sum },
			{},
		};

		forge_begin(&forge, 'c', files);
		for (int file = 0; files[file].name; file++)
			forge_frame(&forge, 'F', 0, span_text(files[file].name));
		forge_frame(&forge, 'D', cases[i].at, span_of(block, BLOCK_BYTES));
		forge_frame(&forge, 'E', 0, span_text(""));

		struct answer a = import("a", buf_span(&forge.out));

		if (cases[i].words)
			assert_refused(a, DEPOT_BAD_ARCHIVE, cases[i].words);
		else
			assert_true(a.m.item.has_memory);
	}
}

/* In each case the stream stays open, so the refusal cannot have waited for its end. */
static void quota_low_disk_and_stall_stop_an_import_as_it_streams(void **state)
{
	struct depot_msg m = request(DEPOT_IMPORT, "a");
	uint64_t id;

	(void)state;
	forge_begin(&forge, 'p', disks);
	forge_frame(&forge, 'F', 0, span_text("disk"));
	for (uint64_t at = 0; at < 4 * MIB; at += BLOCK_BYTES)
		forge_frame(&forge, 'D', at, span_of(block, BLOCK_BYTES));
	m.bytes_max = MIB;

	cleanup_close int greedy = begin(m, &id);

	write_all(greedy, forge.out.data, forge.out.len);
	assert_refused(answer_to(id), DEPOT_OVER_QUOTA, "1 MiB left");
	m.bytes_max = NO_QUOTA;

	cleanup_close int unlucky = begin(m, &id);

	assert_int_equal(write_all(unlucky, forge.out.data, 3 * MIB), 0);
	shared->depot.low_bytes = 1ULL << 60;
	write_all(unlucky, forge.out.data + 3 * MIB, MIB);
	assert_refused(answer_to(id), DEPOT_FULL, "state disk is full");
	shared->depot.low_bytes = 0;
	shared->depot.stall_ms = 100;

	/* No one wait is too long, but their sum is. */
	cleanup_close int dripping = begin(m, &id);

	for (size_t at = 0; write_all(dripping, forge.out.data + at, 1) == 0; at++)
		usleep(10000);
	assert_refused(answer_to(id), DEPOT_BAD_ARCHIVE, "stalled");
	assert_tidy();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(import_shares_the_nodes_files_and_lasts_only_once_amended),
		depot_test(imported_root_is_shared_only_if_it_is_the_same_in_every_byte),
		depot_test(export_is_of_one_moment_though_the_volume_is_written_and_removed),
		depot_test(damaged_save_is_not_exported),
		depot_test(every_truncation_changed_byte_and_addition_is_refused),
		depot_test(frames_out_of_place_are_refused_under_right_checksums),
		depot_test(memory_must_be_sent_in_full_and_match_its_checksum),
		depot_test(quota_low_disk_and_stall_stop_an_import_as_it_streams),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
