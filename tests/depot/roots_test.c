#include <signal.h>
#include <sys/socket.h>

#include "supervisor/depot/entry.h"
#include "tests/depot/forge.h"
#include "tests/depot/rig.h"

static uint8_t bytes[600 * KIB];

static struct depot_msg root_request(enum depot_msg_type type, const char *id, enum item_kind kind,
				     const char *source)
{
	struct depot_msg m = request(type, id);

	m.item.kind = kind;
	m.item.size_bytes = type == DEPOT_APPEND ? sizeof(bytes) : 0;
	strcpy(m.source, source);
	return m;
}

static struct answer send_stream(struct depot_msg m, struct span sent)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	uint64_t id = ask(m, ends[0], -1);

	write_all(ends[1], sent.data, sent.len);
	close(ends[1]);
	return answer_to(id);
}

static struct item append(const char *id, const char *source)
{
	struct answer a = send_stream(root_request(DEPOT_APPEND, id, ITEM_LAYER, source),
				      span_of(bytes, sizeof(bytes)));

	assert_string_equal(a.m.item.problem, "");
	return a.m.item;
}

static void assert_holds(const char *id, const struct buf *wanted)
{
	cleanup_close int root = done(open_request(id, ACCESS_ROOT)).fd;
	cleanup_buf struct buf got = BUF_INIT(16 * MIB);

	assert_int_equal(fcntl(root, F_GETFL) & O_ACCMODE, O_RDONLY);
	assert_int_equal(read_all(root, &got), 0);
	assert_true(span_equal(buf_span(&got), buf_span(wanted)));
}

static void layer_is_its_parent_and_its_bytes_with_holes_for_zero_blocks(void **state)
{
	cleanup_buf struct buf wanted = BUF_INIT(16 * MIB);
	char id[] = "a", parent[] = "\0";

	(void)state;
	for (; id[0] < 'f'; parent[0] = id[0]++) {
		uint64_t blocks = 0;

		memset(bytes, 0, sizeof(bytes));
		for (size_t at = 0; at < sizeof(bytes); at += BLOCK_BYTES)
			blocks += bytes[at + random_below(BLOCK_BYTES)] = random_below(3) == 0;
		buf_put(&wanted, bytes, sizeof(bytes));

		struct item made = append(id, parent);

		assert_int_equal(made.stored_bytes, blocks * BLOCK_BYTES);
		assert_int_equal(made.size_bytes, wanted.len);
		assert_holds(id, &wanted);
	}
	assert_true(stat_of(path_in("a", "root")).st_blocks * 512ULL < sizeof(bytes) * 2 / 3);
	done(request(DEPOT_REMOVE, "d"));
	rig_restart(SIGKILL);
	assert_int_equal(listed_count, 4);
	assert_true(listed_item("e")->kind == ITEM_LAYER && !listed_item("e")->problem[0]);
	assert_holds("e", &wanted);
}

static void upload_has_any_length(void **state)
{
	struct depot_msg m = root_request(DEPOT_APPEND, "a", ITEM_UPLOAD, "");
	static const size_t lengths[] = { 0, 1, BLOCK_BYTES + 1, PIECE_BYTES + 5 };

	(void)state;
	random_fill(bytes, PIECE_BYTES);
	memset(bytes + PIECE_BYTES, 0, 5);
	for (size_t i = 0; i < ARRAY_LEN(lengths); i++) {
		m.item.size_bytes = lengths[i];
		assert_int_equal(send_stream(m, span_of(bytes, lengths[i])).m.type, DEPOT_DONE);
		assert_holds("a", &(struct buf){ .data = bytes, .len = lengths[i] });
		done(request(DEPOT_REMOVE, "a"));
	}
}

static void stream_that_is_short_or_too_much_leaves_nothing(void **state)
{
	struct depot_msg m = root_request(DEPOT_APPEND, "a", ITEM_LAYER, "");

	(void)state;
	memset(bytes, 1, sizeof(bytes));
	assert_refused(send_stream(m, span_of(bytes, sizeof(bytes) - 1)), DEPOT_BAD_ARCHIVE,
		       "ended early");
	m.bytes_max = sizeof(bytes) - 1;
	assert_refused(send_stream(m, span_of(bytes, sizeof(bytes))), DEPOT_OVER_QUOTA, "quota");
	m.item.size_bytes = 1ULL << 40;
	shared->depot.low_bytes = 1ULL << 60;
	assert_refused(send_stream(m, span_of(NULL, 0)), DEPOT_FULL, "is full");
	assert_int_equal(count_entries(DEPOT_ITEMS), 0);
	assert_tidy();
}

static void link_shares_a_root_and_a_passing_one_lasts_only_once_amended(void **state)
{
	struct depot_msg m = root_request(DEPOT_LINK, "node", ITEM_LAYER, "");

	(void)state;
	strcpy(m.template, "../bakes");
	refused(m, DEPOT_BROKEN, "malformed");
	strcpy(m.template, "tiny");
	assert_int_equal(done(m).m.item.size_bytes, COMMON_BYTES);
	assert_int_equal(stat_of(path_in("node", "root")).st_ino, stat_of(ROOT_PATH).st_ino);
	append("layer", "node");
	for (char id[] = "a"; id[0] <= 'b'; id[0]++) {
		m = root_request(DEPOT_LINK, id, ITEM_TEMPLATE, "layer");
		m.passing = true;
		assert_int_equal(done(m).m.item.stored_bytes, 0);
	}
	done(request(DEPOT_AMEND, "b"));
	rig_restart(SIGKILL);
	assert_null(listed_item("a"));
	assert_int_equal(listed_item("b")->root_serial, stat_of(path_in("layer", "root")).st_ino);
	assert_int_equal(text_of(path_in("b", "manifest"))[8], 2);
}

static struct item save_on(const char *id, int root)
{
	struct depot_msg m = save_request(id, ITEM_PAUSED);

	m.item.has_memory = false;

	struct vmm v = vmm_begin(m);

	vmm_pass(&v, SAVE_DISK, "disk", O_RDWR);
	vmm_say(&v, VMM_FILE, SAVE_ROOT, 0, root);
	return vmm_end(&v).m.item;
}

static void save_shares_a_built_root_and_says_so(void **state)
{
	cleanup_close int nodes = open(ROOT_PATH, O_RDONLY);
	struct item plain = save_on("plain", nodes);

	(void)state;
	memset(bytes, 1, sizeof(bytes));
	append("layer", "");

	cleanup_close int root = done(open_request("layer", ACCESS_ROOT)).fd;
	struct item linked = save_on("linked", root);

	assert_true(plain.root_serial == 0 && linked.root_serial == inode_of(root));
	assert_int_equal(linked.stored_bytes, plain.stored_bytes);
	assert_int_equal(text_of(path_in("linked", "manifest"))[8], 1);
	done(request(DEPOT_REMOVE, "layer"));
	done(request(DEPOT_REMOVE, "linked"));
	assert_tidy();
	assert_true(save_on("orphan", root).root_stored_bytes >= sizeof(bytes));
}

static void kinds_are_not_taken_for_each_other(void **state)
{
	struct forge f = { .out = BUF_INIT(MIB) };

	(void)state;
	append("layer", "");
	save(save_request("save", ITEM_PAUSED));
	refused(request(DEPOT_CHECK, "layer"), DEPOT_MISSING, "not a save");
	refused(open_request("layer", ACCESS_WRITE), DEPOT_MISSING, "not a volume");
	refused(open_request("save", ACCESS_ROOT), DEPOT_MISSING, "no template");
	refused(root_request(DEPOT_LINK, "a", ITEM_LAYER, "save"), DEPOT_MISSING, "no template");
	refused(root_request(DEPOT_LINK, "a", ITEM_PAUSED, "layer"), DEPOT_BROKEN,
		"only a template");
	forge_begin(&f, 0, NULL);

	cleanup_buf struct buf manifest = BUF_INIT(MIB);

	assert_int_equal(file_read(AT_FDCWD, path_in("layer", "manifest"), &manifest), 0);
	forge_frame(&f, 'M', 0, buf_span(&manifest));
	assert_refused(send_stream(request(DEPOT_IMPORT, "a"), buf_span(&f.out)), DEPOT_BAD_ARCHIVE,
		       "neither a save nor a volume");
	buf_done(&f.out);
	assert_int_equal(chmod(path_in("layer", "root"), 0600), 0);
	assert_int_equal(truncate(path_in("layer", "root"), 1), 0);
	refused(root_request(DEPOT_LINK, "a", ITEM_TEMPLATE, "layer"), DEPOT_DAMAGED,
		"the layer layer is damaged");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		depot_test(layer_is_its_parent_and_its_bytes_with_holes_for_zero_blocks),
		depot_test(upload_has_any_length),
		depot_test(stream_that_is_short_or_too_much_leaves_nothing),
		depot_test(link_shares_a_root_and_a_passing_one_lasts_only_once_amended),
		depot_test(save_shares_a_built_root_and_says_so),
		depot_test(kinds_are_not_taken_for_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
