/* The files of guest/builder/, which this program carries. */
#pragma once

#include "lib/buf.h"

/* Appends the frames that put it into a sandbox and start it, with so much of the disk to use. */
int program_put(struct buf *out, uint64_t room_bytes);
