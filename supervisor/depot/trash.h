/* Removing. A name goes at once, by a rename, and what it named is deleted in the background. */
#pragma once

#include "supervisor/depot/depot.h"

#define FRESH_NAME_SIZE 33

/* A name that nothing in the work or the trash has. */
void fresh_name(char name[FRESH_NAME_SIZE]);

/* Removes a file or a tree, also from a full disk. Not synced. Returns 0 or a negative errno. */
int trash_put(struct depot *d, int dir, const char *name);
void trash_empty(struct depot *d);
/* A thread's body. */
void *trash_empty_forever(void *depot);
