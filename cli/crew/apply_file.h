/* The file that says what every node is to have. No I/O happens here. docs/fleet-upkeep.md has its keys. */
#pragma once

#include "lib/text/json_bytes.h"

/*
 * Gives an object of four arrays, in the file's order. Each element has its "line"; paths are as they
 * were written; and one that is to be removed has "absent" and what names it.
 *
 *   policies     tenant (none for the node's), file
 *   secrets      tenant (none for the caller's), name, file or env, and "fields" of its PUT
 *   templates    name, shared, kind (build, import, image or add), source, and the rest as written
 *   revocations  certificate or crl, which are files; or serial
 *
 * Messages start with the line, and quote nothing that could be a secret's value.
 */
int apply_file_parse(struct span text, json_t **wanted, struct error *err);
