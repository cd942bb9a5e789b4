/* A recipe's steps. RUN and COPY add a layer each, and the rest mostly change the settings. */
#pragma once

#include "supervisor/build/build.h"

int steps_take(struct build *b, struct error *err);
