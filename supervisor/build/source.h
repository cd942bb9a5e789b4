/* What a build starts from: its first root, and its first settings. */
#pragma once

#include "supervisor/build/build.h"

int source_take(struct build *b, struct error *err);
