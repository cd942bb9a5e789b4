/* What a dev node keeps from one boot to the next. Each call makes only what is missing. */
#pragma once

#include "cli/api/dev_dir.h"

/* The CA, the node's certificate and an operator's. */
int dev_state_certificates(const struct dev_dir *dir, struct error *err);
/* The state disk, from the seed in the image directory. */
int dev_state_disk(const struct dev_dir *dir, const char *image, struct error *err);
