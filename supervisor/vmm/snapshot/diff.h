/*
 * The pages in which a guest's RAM differs from its base: a bake's memory where that is mapped, and
 * zeros elsewhere. A diff's file is those pages, in order. The work follows what the guest has touched.
 */
#pragma once

#include "supervisor/vmm/machine/memory.h"

/* Runs that are shorter are read, since a mapping would cost more than they do. */
#define DIFF_MAPPED_MIN_BYTES (8 * PAGE_BYTES)
/* Each takes the kernel's memory, and a process may have only so many. */
#define DIFF_MAPPINGS_MAX 4096

/* Fills an empty set. The guest must be stopped. pagemap is this process's; base_fd may be -1. */
int diff_find(const struct memory *mem, int pagemap, int base_fd, struct pages *changed,
	      struct error *err);

/* Lays a diff over RAM that holds only its base. The longest runs are mapped, copy-on-write. */
int diff_apply(struct memory *mem, int fd, const struct pages *changed, struct error *err);
