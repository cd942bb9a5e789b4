#include "supervisor/vmm/snapshot/diff.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "supervisor/vmm/device/iov.h"
#include "supervisor/vmm/snapshot/pagemap.h"

#define READ_RUNS 256

/* Walks up the base, beside a walk up RAM. */
struct base_walk {
	const struct extents *extents;
	const uint8_t *file;
	uint32_t at;	 /* the first extent that is not behind us */
	uint64_t passed; /* the bytes of those that are */
};

/* NULL where the base is zero. */
static const uint8_t *base_page(struct base_walk *b, uint64_t offset)
{
	for (; b->at < b->extents->count; b->passed += b->extents->at[b->at++].bytes) {
		struct extent e = b->extents->at[b->at];

		if (offset < e.offset + e.bytes)
			return offset < e.offset ? NULL : b->file + b->passed + (offset - e.offset);
	}
	return NULL;
}

/* Many are written and yet the same: the rest of a huge page, and those copied ahead of need. */
static uint64_t really_changed(const struct memory *mem, struct base_walk *base,
			       struct page_group written)
{
	uint64_t changed = 0;

	for (uint64_t left = written.mask; left; left &= left - 1) {
		int bit = __builtin_ctzll(left);
		uint64_t offset = written.index * GROUP_BYTES + bit * PAGE_BYTES;

		if (!page_matches(mem->host + offset, base_page(base, offset)))
			changed |= 1ULL << bit;
	}
	return changed;
}

static uint32_t index_at(const struct pages *set, uint32_t at)
{
	return at < set->count ? set->groups[at].index : UINT32_MAX;
}

static int merge(const struct memory *mem, const struct pages *written, struct base_walk *base,
		 struct pages *changed)
{
	const struct pages *carried = &mem->carried;
	int r = 0;

	for (uint32_t w = 0, c = 0; r == 0 && (w < written->count || c < carried->count);) {
		struct page_group group = { MIN(index_at(written, w), index_at(carried, c)), 0 };

		if (index_at(carried, c) == group.index)
			group.mask = carried->groups[c++].mask;
		if (index_at(written, w) == group.index) {
			group.mask &= ~written->groups[w].mask;
			group.mask |= really_changed(mem, base, written->groups[w++]);
		}
		r = pages_add_group(changed, group);
	}
	return r;
}

int diff_find(const struct memory *mem, int pagemap, int base_fd, struct pages *changed,
	      struct error *err)
{
	cleanup_pages struct pages written = { 0 };
	struct base_walk base = { .extents = &mem->base };
	uint64_t base_bytes = extents_bytes(&mem->base);
	void *file = NULL;
	int r = pagemap_written(pagemap, mem->host, mem->bytes, &written);

	if (r == 0 && base_bytes > 0 &&
	    (file = mmap(NULL, base_bytes, PROT_READ, MAP_PRIVATE, base_fd, 0)) == MAP_FAILED)
		return fail(err, -errno, "map the template's memory: %m");
	base.file = file;
	if (r == 0)
		r = merge(mem, &written, &base, changed);
	if (file)
		munmap(file, base_bytes);
	return r < 0 ? fail(err, r, "find the pages that changed: %s", strerror(-r)) : 0;
}

/* The least power of two that no more than DIFF_MAPPINGS_MAX runs reach. */
static uint64_t shortest_mapped(const struct pages *changed)
{
	uint64_t by_order[64] = { 0 }, reaching = 0, bytes = DIFF_MAPPED_MIN_BYTES;
	struct extent run;

	for (uint64_t place = 0; pages_next(changed, &place, &run);) {
		by_order[63 - __builtin_clzll(run.bytes)]++;
		reaching += run.bytes >= bytes;
	}
	for (; reaching > DIFF_MAPPINGS_MAX; bytes *= 2)
		reaching -= by_order[__builtin_ctzll(bytes)];
	return bytes;
}

/* Fills and empties the list, from the part of the file that ends at end. */
static int read_runs(int fd, struct iov *list, uint64_t end)
{
	struct iov rest = *list;

	list->count = 0;
	list->bytes = 0;
	while (rest.bytes > 0) {
		ssize_t n = preadv(fd, rest.at, rest.count, (off_t)(end - rest.bytes));

		if (n <= 0)
			return n < 0 ? -errno : -EIO;
		iov_skip(&rest, n);
	}
	return 0;
}

static int map_run(struct memory *mem, int fd, struct extent run, uint64_t file_offset)
{
	if (mmap(mem->host + run.offset, run.bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, (off_t)file_offset) == MAP_FAILED)
		return -errno;
	return pages_add(&mem->carried, run);
}

int diff_apply(struct memory *mem, int fd, const struct pages *changed, struct error *err)
{
	uint64_t mapped_bytes = shortest_mapped(changed), file_offset = 0;
	struct iovec pieces[READ_RUNS];
	struct iov unread = { .at = pieces };
	struct extent run;
	struct stat st;
	int r = 0;

	if (fstat(fd, &st) < 0)
		return fail(err, -errno, "examine the saved memory: %m");
	if ((uint64_t)st.st_size != pages_bytes(changed))
		return fail(err, -EBADMSG, "the saved memory is not as long as its state says");
	for (uint64_t place = 0; r == 0 && pages_next(changed, &place, &run);
	     file_offset += run.bytes) {
		if (run.bytes >= mapped_bytes || unread.count == READ_RUNS)
			r = read_runs(fd, &unread, file_offset);
		if (run.bytes < mapped_bytes) {
			pieces[unread.count++] = (struct iovec){ mem->host + run.offset,
								 run.bytes };
			unread.bytes += run.bytes;
		} else if (r == 0) {
			r = map_run(mem, fd, run, file_offset);
		}
	}
	r = r ?: read_runs(fd, &unread, file_offset);
	return r < 0 ? fail(err, r, "load the saved memory: %s", strerror(-r)) : 0;
}
