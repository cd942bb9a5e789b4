#include "supervisor/vmm/snapshot/pagemap.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

/* Under 512: with room for more, Linux can report a scan's end wrongly. */
#define SCAN_RUNS 256

/* One that the kernel is moving counts as swapped. */
static int scan_without(uint64_t categories, int pagemap, uintptr_t start, uint64_t bytes,
			struct pages *set)
{
	struct page_region runs[SCAN_RUNS];
	struct pm_scan_arg scan = {
		.size = sizeof(scan),
		.start = start,
		.end = start + bytes,
		.vec = (uintptr_t)runs,
		.vec_len = SCAN_RUNS,
		.category_inverted = categories,
		.category_mask = categories,
		.category_anyof_mask = PAGE_IS_PRESENT | PAGE_IS_SWAPPED,
		.return_mask = PAGE_IS_PRESENT,
	};
	int r = 0;

	for (; r == 0 && scan.start < scan.end; scan.start = scan.walk_end) {
		int count = ioctl(pagemap, (int)PAGEMAP_SCAN, &scan);

		if (count < 0)
			return -errno;
		for (const struct page_region *run = runs; r == 0 && run < runs + count; run++)
			r = pages_add(set,
				      (struct extent){ run->start - start, run->end - run->start });
	}
	return r;
}

int pagemap_written(int pagemap, const void *start, uint64_t bytes, struct pages *set)
{
	return scan_without(PAGE_IS_FILE | PAGE_IS_PFNZERO, pagemap, (uintptr_t)start, bytes, set);
}

int pagemap_mapped(int pagemap, const void *start, uint64_t bytes, struct pages *set)
{
	return scan_without(PAGE_IS_PFNZERO, pagemap, (uintptr_t)start, bytes, set);
}
