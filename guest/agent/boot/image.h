/*
 * The template's read-only root (lib/storage/root_layers.h): /dev/pmem0 or, on a VMM with no pmem,
 * /dev/vdb.
 */
#pragma once

#include "lib/storage/root_layers.h"

#define IMAGE_DIRS_SIZE (ROOT_LAYERS_MAX * sizeof(":/image127"))

struct image {
	bool plain;
	char dirs[IMAGE_DIRS_SIZE]; /* where its layers are, as an overlay's lowerdir names them */
};

int image_mount(struct image *image, struct error *err);

/*
 * Makes in to each directory of from, with its owner and mode. For /run, where an image's programs
 * expect the ones that it came with. What cannot be made is left out.
 */
void image_copy_directories(int from, int to);
