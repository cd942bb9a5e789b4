/*
 * An isolated tenant's copies of roots and of bakes' memory. The page cache is kept by inode, so a btrfs
 * clone shares its blocks with the original and none of its pages. The tenant's guests share a copy for
 * as long as any of them has it. All of this may block.
 */
#pragma once

#include <stdint.h>

#include "lib/error.h"

/*
 * *fd is a file that never changes. Moves it to *original, and puts the party's copy in its place,
 * read-only. Does nothing if *fd is -1.
 */
int copies_swap(int dir, uint64_t party, int *fd, int *original, struct error *err);
/* Removes those that nobody has open. */
void copies_drop_unused(int dir);
