/* What must hold for any tree stream that a pull is given. */
#pragma once

#include "lib/buf.h"

/* Appends entries whose names and links collide in many ways: one for every four bytes. */
void pull_laws_compose(struct span script, struct buf *stream);

/*
 * Pulls it, step bytes at a time, into a directory "to" beside one called "outside", and aborts if
 * anything else changes or a set-id bit or a draft is left. Returns how many entries it wrote.
 */
size_t pull_laws_check(struct span stream, size_t step);
