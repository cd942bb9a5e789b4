#include "supervisor/vmm/machine/memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/file.h"

/*
 * RAM is saved or left out in pieces of this size. Smaller ones would cost more mappings at each
 * restore. What is left out comes back as anonymous memory, which needs no read and no copy.
 */
#define GRANULE_BYTES (256 * KIB)
#define GRANULE_PAGES (GRANULE_BYTES / PAGE_BYTES)

int memory_init(struct memory *mem, uint64_t bytes, struct error *err)
{
	void *host = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (host == MAP_FAILED)
		return fail(err, -errno, "map %llu MiB of guest memory: %m", bytes / MIB);
	/* Only a hint: one fault then serves 2 MiB. */
	madvise(host, bytes, MADV_HUGEPAGE);
	mem->host = host;
	mem->bytes = bytes;
	mem->carried = (struct pages){ 0 };
	mem->base.count = 0;
	return 0;
}

void *memory_at(const struct memory *mem, uint64_t gpa, uint64_t len)
{
	bool high = gpa >= HIGH_RAM_GPA;
	uint64_t offset = high ? gpa - HIGH_RAM_GPA : gpa;
	uint64_t size = high ? memory_high_bytes(mem) : memory_low_bytes(mem);

	if (offset >= size || len > size - offset)
		return NULL;
	return mem->host + (high ? LOW_RAM_MAX : 0) + offset;
}

void memory_forget(const struct memory *mem, uint64_t gpa, uint64_t len)
{
	const uint8_t *start = memory_at(mem, gpa, len);

	if (!start)
		return;

	uint64_t offset = ALIGN_UP((uint64_t)(start - mem->host), PAGE_BYTES);
	uint64_t end = (start - mem->host + len) / PAGE_BYTES * PAGE_BYTES;

	if (offset < end && madvise(mem->host + offset, end - offset, MADV_DONTNEED) == 0)
		pages_remove(&mem->carried, (struct extent){ offset, end - offset });
}

/* The C library's memcmp() goes byte by byte. */
bool page_matches(const uint8_t *page, const uint8_t *other)
{
	const uint64_t *words = (const uint64_t *)page, *others = (const uint64_t *)other;

	for (size_t i = 0; i < PAGE_BYTES / sizeof(*words); i++)
		if (words[i] != (others ? others[i] : 0))
			return false;
	return true;
}

/* The node has no swap, so a page that is not resident was never written. */
static int granule_is_used(uint8_t *granule)
{
	unsigned char resident[GRANULE_PAGES];

	if (mincore(granule, GRANULE_BYTES, resident) < 0)
		return -errno;
	for (size_t i = 0; i < GRANULE_PAGES; i++)
		if ((resident[i] & 1) && !page_matches(granule + i * PAGE_BYTES, NULL))
			return 1;
	return 0;
}

static void add_granule(struct extents *list, uint64_t offset)
{
	struct extent *last = list->count > 0 ? &list->at[list->count - 1] : NULL;

	/* A full list swallows the gap, which costs only space. */
	if (last && (last->offset + last->bytes == offset || list->count == EXTENTS_MAX))
		last->bytes = offset + GRANULE_BYTES - last->offset;
	else
		list->at[list->count++] = (struct extent){ offset, GRANULE_BYTES };
}

int memory_save(const struct memory *mem, int fd, struct extents *saved, struct error *err)
{
	int r = 0;

	saved->count = 0;
	for (uint64_t offset = 0; r >= 0 && offset < mem->bytes; offset += GRANULE_BYTES) {
		r = granule_is_used(mem->host + offset);
		if (r > 0)
			add_granule(saved, offset);
	}
	for (uint32_t i = 0; r >= 0 && i < saved->count; i++)
		r = write_all(fd, mem->host + saved->at[i].offset, saved->at[i].bytes);
	return r < 0 ? fail(err, r, "save guest memory: %s", strerror(-r)) : 0;
}

int memory_restore(struct memory *mem, int fd, const struct extents *saved, struct error *err)
{
	uint64_t file_offset = 0;
	struct stat st;

	if (fstat(fd, &st) < 0)
		return fail(err, -errno, "examine the snapshot's memory: %m");
	for (uint32_t i = 0; i < saved->count; i++) {
		struct extent e = saved->at[i];

		if (e.offset > mem->bytes || e.bytes > mem->bytes - e.offset)
			return fail(err, -EBADMSG, "the snapshot has memory past the guest's end");
		if (e.bytes > (uint64_t)st.st_size - file_offset)
			return fail(err, -EBADMSG, "the snapshot's memory file is cut short");
		if (mmap(mem->host + e.offset, e.bytes, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
			 (off_t)file_offset) == MAP_FAILED)
			return fail(err, -errno, "map the snapshot's memory: %m");
		file_offset += e.bytes;
		mem->base.at[i] = e;
	}
	mem->base.count = saved->count;
	return 0;
}

uint64_t extents_bytes(const struct extents *extents)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < extents->count; i++)
		bytes += extents->at[i].bytes;
	return bytes;
}

void extents_fields(struct wire *w, struct extents *extents)
{
	wire_count(w, &extents->count, EXTENTS_MAX);
	for (uint32_t i = 0; i < extents->count; i++) {
		struct extent *e = &extents->at[i];

		wire_u64(w, &e->offset);
		wire_u64(w, &e->bytes);
		wire_check(w, w->error || (e->offset | e->bytes) % PAGE_BYTES == 0);
	}
}
