/* What the kernel knows of this process's own pages. */
#pragma once

#include "supervisor/vmm/snapshot/pages.h"

/*
 * Each fills an empty set, by offset from start, and returns 0 or a negative errno. A page of a private
 * mapping is written once anyone has done so: the guest, KVM or a device. A mapped one need not have
 * been touched, as Linux maps a file's pages sixteen at a time.
 */
int pagemap_written(int pagemap, const void *start, uint64_t bytes, struct pages *set);
int pagemap_mapped(int pagemap, const void *start, uint64_t bytes, struct pages *set);
