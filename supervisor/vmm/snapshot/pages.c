#include "supervisor/vmm/snapshot/pages.h"

#define ROOM_MIN 256

void pages_done(struct pages *set)
{
	free(set->groups);
	*set = (struct pages){ 0 };
}

int pages_add_group(struct pages *set, struct page_group group)
{
	if (group.mask == 0)
		return 0;
	if (set->count > 0 && set->groups[set->count - 1].index == group.index) {
		set->groups[set->count - 1].mask |= group.mask;
		return 0;
	}
	if (set->count == set->room) {
		uint32_t room = MAX(2 * set->room, ROOM_MIN);
		struct page_group *groups = reallocarray(set->groups, room, sizeof(*groups));

		if (!groups)
			return -ENOMEM;
		set->groups = groups;
		set->room = room;
	}
	set->groups[set->count++] = group;
	return 0;
}

/* The pages of a run that lie in a group which it reaches. */
static uint64_t mask_in(struct extent run, uint64_t index)
{
	uint64_t start = index * GROUP_BYTES;
	uint64_t first = (MAX(run.offset, start) - start) / PAGE_BYTES;
	uint64_t end = MIN(run.offset + run.bytes - start, GROUP_BYTES) / PAGE_BYTES;

	return end > first ? UINT64_MAX >> (GROUP_PAGES - (end - first)) << first : 0;
}

int pages_add(struct pages *set, struct extent run)
{
	int r = 0;

	for (uint64_t i = run.offset / GROUP_BYTES;
	     r == 0 && i * GROUP_BYTES < run.offset + run.bytes; i++)
		r = pages_add_group(set, (struct page_group){ i, mask_in(run, i) });
	return r;
}

void pages_remove(const struct pages *set, struct extent run)
{
	uint32_t low = 0;

	for (uint32_t high = set->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;

		if (set->groups[middle].index < run.offset / GROUP_BYTES)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < set->count && set->groups[low].index * GROUP_BYTES < run.offset + run.bytes;
	     low++)
		set->groups[low].mask &= ~mask_in(run, set->groups[low].index);
}

uint64_t pages_bytes(const struct pages *set)
{
	uint64_t pages = 0;

	for (uint32_t i = 0; i < set->count; i++)
		pages += __builtin_popcountll(set->groups[i].mask);
	return pages * PAGE_BYTES;
}

bool pages_next(const struct pages *set, uint64_t *place, struct extent *run)
{
	*run = (struct extent){ 0, 0 };
	for (; *place < (uint64_t)set->count * GROUP_PAGES; ++*place) {
		const struct page_group *group = &set->groups[*place / GROUP_PAGES];
		uint64_t offset = group->index * GROUP_BYTES + *place % GROUP_PAGES * PAGE_BYTES;
		bool has = group->mask >> *place % GROUP_PAGES & 1;

		if (run->bytes > 0 && (!has || offset != run->offset + run->bytes))
			break;
		if (run->bytes == 0)
			run->offset = offset;
		run->bytes += has ? PAGE_BYTES : 0;
	}
	return run->bytes > 0;
}

void pages_fields(struct wire *w, struct pages *set, uint64_t ram_bytes)
{
	const struct extent ram = { 0, ram_bytes };
	uint32_t count = set->count;

	wire_count(w, &count, ALIGN_UP(ram_bytes, GROUP_BYTES) / GROUP_BYTES);
	for (uint32_t i = 0; !w->error && i < count; i++) {
		struct page_group group = w->out ? set->groups[i] : (struct page_group){ 0 };

		wire_u32(w, &group.index);
		wire_u64(w, &group.mask);
		wire_check(w, group.mask && (i == 0 || group.index > set->groups[i - 1].index) &&
				      group.index * GROUP_BYTES < ram_bytes &&
				      !(group.mask & ~mask_in(ram, group.index)));
		if (!w->out && !w->error)
			w->error = pages_add_group(set, group);
	}
}
