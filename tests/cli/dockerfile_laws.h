/* What must hold for any text that is taken as a Dockerfile, a .dockerignore or a config.json. */
#pragma once

#include "lib/buf.h"

/* Appends a text that is nearly a Dockerfile: one piece for each byte. */
void dockerfile_laws_compose(struct span script, struct buf *text);

/* Aborts if one is broken. Returns whether the text is a Dockerfile. */
bool dockerfile_laws_check(struct span text);
