/* A sandbox's id may be given by its start, with or without the node's name. */
#pragma once

#include "lib/text/json_bytes.h"

#define SHORT_ID_MIN 4

/*
 * The whole id, which lasts for good; or the text, if it is too short or too long to be a part, or
 * fits no sandbox. Exits if it fits several, or a fleet's list lacks a node. A part costs a list.
 */
const char *short_id_expand(const char *text);

/* How many of a list's sandboxes it fits, and the first two of their ids. No I/O. */
size_t short_id_match(const json_t *sandboxes, const char *text, const char *ids[2]);
