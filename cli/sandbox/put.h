/* `kiln run --put`: local files, as a request's "files". */
#pragma once

#include "lib/error.h"
#include "lib/text/json_bytes.h"
#include "lib/util.h"

/* As base64 they must fit, with the rest, in a request of 64 MiB. */
#define PUT_BYTES_MAX (47 * MIB)

struct put {
	json_t *files; /* an object */
	size_t bytes;
};

/* Adds the file or directory that LOCAL:PATH or LOCAL names. */
int put_add(struct put *put, const char *argument, struct error *err);
