/* Guest RAM: one host mapping, which the guest sees in two parts around the device window. */
#pragma once

#include "lib/error.h"
#include "supervisor/vmm/snapshot/pages.h"

#define EXTENTS_MAX 1024

/* The parts of RAM that a snapshot holds, in order. Its memory file is their concatenation. */
struct extents {
	uint32_t count;
	struct extent at[EXTENTS_MAX];
};

struct memory {
	uint8_t *host;
	uint64_t bytes;
	struct pages carried; /* mapped from a save's diff, and not forgotten since */
	struct extents base;  /* mapped from a bake */
};

static inline uint64_t memory_low_bytes(const struct memory *mem)
{
	return MIN(mem->bytes, LOW_RAM_MAX);
}

static inline uint64_t memory_high_bytes(const struct memory *mem)
{
	return mem->bytes - memory_low_bytes(mem);
}

/* Maps zeroed RAM, which costs nothing until it is touched. */
int memory_init(struct memory *mem, uint64_t bytes, struct error *err);

/* The one way from a guest address to a host pointer. NULL unless all len bytes are in one part. */
void *memory_at(const struct memory *mem, uint64_t gpa, uint64_t len);

/*
 * The guest has no use for what these bytes hold. Their whole pages are freed, read as anything until
 * they are written, and are in no save until then. What is not RAM is left alone.
 */
void memory_forget(const struct memory *mem, uint64_t gpa, uint64_t len);

/* Writes what is not zero to fd, and says where it came from. The guest must be stopped. */
int memory_save(const struct memory *mem, int fd, struct extents *saved, struct error *err);
/* Maps fd over fresh RAM, copy-on-write. */
int memory_restore(struct memory *mem, int fd, const struct extents *saved, struct error *err);

/* Whether two pages are the same; with other NULL, whether page is all zero. */
bool page_matches(const uint8_t *page, const uint8_t *other);

uint64_t extents_bytes(const struct extents *extents);
void extents_fields(struct wire *w, struct extents *extents);
