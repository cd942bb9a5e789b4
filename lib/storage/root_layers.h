/*
 * A template's root is one file that holds erofs images, the lowest layer first. Each is followed by
 * zeros and a footer, so that the three take a multiple of ROOT_UNIT_BYTES. Only the first may be
 * plain, with no footer, as the shipped roots are. The host appends layers, and only guests read them.
 */
#pragma once

#include "lib/error.h"
#include "lib/util.h"

#define ROOT_LAYERS_MAX 128
/* What pmem needs. */
#define ROOT_UNIT_BYTES (2 * MIB)
#define ROOT_FOOTER_BYTES (4 * KIB)

struct root_layer {
	uint64_t offset, bytes; /* with its footer */
};

struct root_layers {
	uint32_t count;
	bool plain;			       /* the file has no footer at all */
	struct root_layer at[ROOT_LAYERS_MAX]; /* the top one is first */
};

/* What an image of that length adds to a root. */
static inline uint64_t root_layer_bytes(uint64_t image_bytes)
{
	return ALIGN_UP(image_bytes + ROOT_FOOTER_BYTES, ROOT_UNIT_BYTES);
}

/* The last bytes of that. */
void root_layer_footer(uint64_t image_bytes, uint8_t footer[ROOT_FOOTER_BYTES]);

/* Finds the layers of a file or device of that size. -EUCLEAN if it is damaged. */
int root_layers_read(int fd, uint64_t bytes, struct root_layers *layers, struct error *err);
