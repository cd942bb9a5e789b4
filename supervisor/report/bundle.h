/*
 * The support bundle. It reads only what lib/msg/report.h gives it, under the working directory,
 * and of that only what its tables name.
 */
#pragma once

#include "lib/text/json_bytes.h"
#include "lib/util.h"

/* Of each file but the logs, and of all those together. What is cut says so. */
#define BUNDLE_FILE_MAX (512 * KIB)
#define BUNDLE_FILES_MAX (3 * MIB)

/* Returns {files}, or NULL if memory runs out. What cannot be read is left out, or says why. */
json_t *bundle_make(int first_proc_fd);
