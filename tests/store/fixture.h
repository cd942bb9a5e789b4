/* An empty store in a temporary directory, and the files of a bake to seal in it. */
#pragma once

#include "supervisor/store/bakes.h"
#include "tests/support/temp_dir.h"

static struct bakes bakes;
static struct error err;
static int files[BAKE_FILES], fds_before;

static inline int store_enter(void **state)
{
	fds_before = count_open_fds();
	if (temp_dir_enter(state) < 0 || mkdir(STORE_BAKES, 0700) < 0 ||
	    mkdir(STORE_KEYS, 0700) < 0 || mkdir(STORE_CACHE, 0700) < 0)
		return -1;
	for (int i = 0; i < BAKE_FILES; i++)
		files[i] = open(bake_file_names[i], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	return bakes_open(&bakes, AT_FDCWD, &err);
}

/* Fails if a descriptor has leaked. */
static inline int store_leave(void **state)
{
	bakes_done(&bakes);
	for (int i = 0; i < BAKE_FILES; i++)
		close_fd(&files[i]);
	return temp_dir_leave(state) ?: count_open_fds() - fds_before;
}
