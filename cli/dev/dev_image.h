/* The image that a dev node boots. */
#pragma once

#include <limits.h>

#include "lib/error.h"
#include "lib/sha256.h"

struct dev_image {
	char path[PATH_MAX];  /* absolute */
	char id[DIGEST_SIZE]; /* of the contents of the kernel and the initramfs */
};

/* The one that KILN_IMAGE names, or the one that was built with this program. */
int dev_image_find(struct dev_image *image, struct error *err);
