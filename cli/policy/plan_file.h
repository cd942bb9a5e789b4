/* A plan as a person or an agent has written it, in YAML or JSON. */
#pragma once

#include "lib/text/json_bytes.h"

#define PLAN_FILE_MAX (128 * KIB)

/* Gives the caller its steps, as the node takes them. Messages start with the line. */
int plan_file_parse(struct span text, json_t **steps, struct error *err);
