/* Where temporary things go, and files there that have no name. */
#pragma once

#include "lib/error.h"

/* $TMPDIR if that is absolute, or else the usual one. */
const char *temp_base(const char *usual);

/* An empty file in temp_base(usual), to read and write. Returns a descriptor that the caller owns. */
int temp_file(const char *usual, struct error *err);
