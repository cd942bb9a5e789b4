/*
 * The input is an archive as it is, or orders for frames that get right checksums. What is imported
 * must be sound and within its quota, and a refusal must be one that an archive can earn.
 */
#include <assert.h>
#include <sys/socket.h>
#include <zlib.h>

#include "supervisor/depot/request.h"
#include "supervisor/depot/sums.h"
#include "tests/depot/forge.h"
#include "tests/support/temp_dir.h"

#define INPUT_MAX (64 * KIB)

static struct depot depot;
static void *home;

static void leave(void)
{
	remove_tree(home);
}

/* libFuzzer's paths are relative to the working directory, so that stays. */
static void enter(void)
{
	cleanup_close int back = open(".", O_PATH);
	struct error err;

	assert(temp_dir_enter(&home) == 0);
	write_file("templates/tiny/root.erofs", "abc");
	assert(depot_open(&depot, open(".", O_RDONLY), -1, &err) == 0 && fchdir(back) == 0);
	atexit(leave);
}

static void forge_from(struct forge *f, int mode, struct cursor orders)
{
	static const uint8_t block[2 * BLOCK_BYTES + 1] = "abc";
	static const struct forged_file lists[][6] = {
		{ { "image", VOLUME_BYTES_MIN, 0 } },
		{ { "disk", 3 * BLOCK_BYTES + 3, 0 }, { "root", 3, 0 } },
		{ { "state", 3, 0x352441c2 },
		  { "memory", 0, 0 },
		  { "disk", MIB, 0 },
		  { "root", 3, 0 } },
	};
	static const size_t lens[] = { 0, 3, BLOCK_BYTES, 2 * BLOCK_BYTES };
	cleanup_buf struct buf manifest = BUF_INIT(2 * INPUT_MAX);
	struct span order;

	forge_begin(f, mode ? 'p' : 'v', mode < 3 ? lists[mode] : NULL);
	if (mode == 3) {
		buf_put(&manifest, "kilnitem\1\0\0\0", 12);
		buf_put(&manifest, orders.at, orders.left);
		buf_put(&manifest, &(uint32_t){ crc32(0, manifest.data, manifest.len) }, 4);
		forge_frame(f, 'M', 0, buf_span(&manifest));
	}
	while (mode < 3 && f->out.len < INPUT_MAX && cursor_take(&orders, 2, &order) == 0) {
		uint8_t what = order.data[0], where = order.data[1];

		if (what % 4 == 0)
			forge_frame(f, 'F', 0, span_text(file_name(where % ITEM_FILES)));
		else
			forge_frame(f, what < 0xf0 ? 'D' : (char)where,
				    (int8_t)where * BLOCK_BYTES / 2,
				    span_of(block + (what & 1), lens[what / 4 % 4]));
	}
	forge_frame(f, 'E', 0, span_text(""));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct request rq = { .d = &depot, .m = { .item.id = "a", .bytes_max = GIB } };
	static struct forge forge;
	struct error err;

	if (size == 0 || size > INPUT_MAX)
		return 0;
	if (!home)
		enter();

	struct span archive = span_of(data + 1, size - 1);

	if (data[0] % 5 < 4) {
		forge_from(&forge, data[0] % 5, cursor_of(archive));
		archive = buf_span(&forge.out);
	}
	assert(socketpair(AF_UNIX, SOCK_STREAM, 0, rq.fds.fd) == 0);
	rq.fds.count = 2;
	assert(write_all(rq.fds.fd[1], archive.data, archive.len) == 0);
	close_fd(&rq.fds.fd[1]);
	entry_init(&rq.found);
	build_init(&rq.built, &depot);

	int r = serve_import(&rq, &err);

	assert(r == 0 || r == FAIL_BAD_ARCHIVE || r == FAIL_OVER_QUOTA);
	channel_fds_done(&rq.fds);
	build_done(&rq.built);
	entry_done(&rq.found);
	entry_init(&rq.found);
	assert(entry_open(&depot, &rq.found, "a", &err) == (r == 0 ? 0 : FAIL_MISSING));
	if (r == 0) {
		assert(entry_open_files(&rq.found, true, &err) == 0 &&
		       sums_check(&rq.found, &err) == 0);
		assert(rq.found.passing && rq.found.m.stored_bytes <= 2 * archive.len + 64 * KIB);
		assert(trash_put(&depot, depot.items, "a") == 0);
	}
	entry_done(&rq.found);
	trash_empty(&depot);
	return 0;
}
