/* Sends a file, or a range of it, a block at a time. */
#include <fcntl.h>

#include "guest/agent/file/file_path.h"
#include "guest/agent/file/files.h"

#define BLOCK_BYTES (2 * AGENT_DATA_MAX)

/* Stops early only at the end. A file of the kernel's that would block has ended too. */
static int fill(struct buf *block, int fd, size_t len)
{
	int n = 1;

	while (block->len < len && (n = buf_read(block, fd, len - block->len)) > 0)
		;
	return n < 0 && n != -EAGAIN ? n : 0;
}

static struct file_content choose_part(struct byte_range range, uint64_t size)
{
	uint64_t first = range.kind == RANGE_TAIL ? size - MIN(range.last, size) : range.first;
	uint64_t last = range.kind == RANGE_TAIL ? size - 1 : MIN(range.last, size - 1);

	if (first >= size || first > last)
		return (struct file_content){ .kind = CONTENT_OUTSIDE, .size = size };
	return (struct file_content){ CONTENT_PART, size, first, last - first + 1 };
}

/*
 * The first block is read before the length is promised. So a short file is always sent as it was
 * found, whatever stat() says and whoever is rewriting it.
 */
static int begin(int fd, const struct files_ask *ask, struct buf *block,
		 struct file_content *content)
{
	bool virtual = path_is_virtual(ask->path), ranged = ask->range.kind && !virtual;
	int r = ranged ? 0 : fill(block, fd, BLOCK_BYTES);
	struct stat st;

	if (r < 0)
		return r;
	if (fstat(fd, &st) < 0)
		return -errno;
	if (ranged) {
		*content = choose_part(ask->range, st.st_size);
		return lseek(fd, content->offset, SEEK_SET) < 0 ? -errno : 0;
	}

	uint64_t size = block->len < BLOCK_BYTES ? block->len : MAX(block->len, (size_t)st.st_size);

	*content = (struct file_content){ CONTENT_WHOLE, size, 0, size };
	if (virtual && block->len == BLOCK_BYTES)
		*content = (struct file_content){ .kind = CONTENT_UNSIZED };
	return 0;
}

static int send_blocks(struct errand *e, int fd, const char *path, struct buf *block,
		       const struct file_content *content, struct error *err)
{
	bool sized = content->kind != CONTENT_UNSIZED;
	int r;

	for (uint64_t left = sized ? content->length : UINT64_MAX; left > 0; block->len = 0) {
		if ((r = fill(block, fd, MIN(left, BLOCK_BYTES))) < 0 ||
		    (r = agent_put_data(&e->out, AGENT_DATA, buf_span(block))) < 0)
			return path_fail(err, r, "read", path);
		if (block->len == 0 && sized)
			return fail(err, -EIO, PATH_FORMAT " got shorter while it was read", path);
		left = block->len > 0 ? left - block->len : 0;
		if (left > 0 && (r = errand_flush(e, err)) < 0)
			return r;
	}
	return 0;
}

int files_read(struct errand *e, const struct files_ask *ask, struct error *err)
{
	cleanup_buf struct buf block = BUF_INIT(BLOCK_BYTES);
	struct files_msg m = { .type = FILES_CONTENT };
	struct stat st;
	int r;

	if (stat(ask->path, &st) < 0)
		return path_fail(err, path_lookup_error(), "read", ask->path);
	if ((r = path_check_file(ask->path, &st, err)) < 0)
		return r;

	/* By now it may have become a FIFO. */
	cleanup_close int fd = open(ask->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if ((r = fd < 0 ? -errno : begin(fd, ask, &block, &m.content)) < 0)
		return path_fail(err, r, "read", ask->path);
	return files_tell(e, &m, err) ?: send_blocks(e, fd, ask->path, &block, &m.content, err);
}
