/* A set of pages of guest RAM. It takes room only for the parts of RAM where it has any. */
#pragma once

#include "lib/msg/wire.h"
#include "supervisor/vmm/machine/layout.h"

#define GROUP_PAGES 64
#define GROUP_BYTES (GROUP_PAGES * PAGE_BYTES)

/* By offset in RAM, which has no gap for the devices. */
struct extent {
	uint64_t offset;
	uint64_t bytes;
};

struct page_group {
	uint32_t index; /* it starts at so many GROUP_BYTES */
	uint64_t mask;	/* bit 0 is its first page */
};

/* Zeroed, it is empty. */
struct pages {
	struct page_group *groups; /* by rising index */
	uint32_t count, room;
};

#define cleanup_pages __attribute__((cleanup(pages_done)))

void pages_done(struct pages *set);

/* These two add what lies above all that the set has. Each returns 0 or -ENOMEM. */
int pages_add_group(struct pages *set, struct page_group group);
int pages_add(struct pages *set, struct extent run);
void pages_remove(const struct pages *set, struct extent run);

uint64_t pages_bytes(const struct pages *set);
/* Gives the next run of neighbours, or returns false. *place starts as 0. */
bool pages_next(const struct pages *set, uint64_t *place, struct extent *run);

/* Reads into an empty set, and refuses pages past ram_bytes. The set must be done with either way. */
void pages_fields(struct wire *w, struct pages *set, uint64_t ram_bytes);
