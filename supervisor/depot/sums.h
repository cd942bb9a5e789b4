/* The checksums of a save's state and memory. */
#pragma once

#include "supervisor/depot/entry.h"

/* Reads those of the two that the entry has open, unless they are known to be as they were. */
int sums_check(const struct entry *e, struct error *err);
/* Notes a file's sum, which holds for as long as the kernel says that its inode has not changed. */
void sums_remember(int fd, uint32_t sum);
