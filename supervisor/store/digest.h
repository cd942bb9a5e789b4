/* The SHA-256 names of bakes and keys. */
#pragma once

#include "lib/msg/store.h"

/* Names the files by their sizes and the bytes outside their holes. Returns 0 or a negative errno. */
int digest_files(const int fds[BAKE_FILES], char name[DIGEST_SIZE]);

/* Names a description together with this machine's CPU and kernel, on which a snapshot depends. */
void digest_key(struct span description, char key[DIGEST_SIZE]);
