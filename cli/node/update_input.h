/* An update file on the user's machine. */
#pragma once

#include "lib/update/update_file.h"

struct update_input {
	struct buf bytes;
	struct update_head head; /* borrows those */
};

#define UPDATE_INPUT_INIT ((struct update_input){ .bytes = BUF_INIT(UPDATE_BYTES_MAX + 1) })
#define cleanup_update_input __attribute__((cleanup(update_input_done)))

/* Reads all of it, and its manifest. Neither its signature nor its digests are checked. */
int update_input_read(struct update_input *input, const char *path, struct error *err);
void update_input_done(struct update_input *input);
