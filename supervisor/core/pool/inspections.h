/*
 * Bakes that a vmm could not read. Its word is not enough: kiln-store hashes the bake, and drops its key if it is
 * damaged. The templates that use it then start over, and find none.
 */
#pragma once

#include "supervisor/core/pool/template.h"

/* Further ones are passed over, until their next slot fails too. */
#define INSPECTIONS_MAX 32
/* So that a vmm that lies cannot keep the disk busy. */
#define INSPECTION_REST_MS 60000

void inspections_ask(const struct template_files *files);
/* Looks at one bake at a time. Returns when to call again. */
uint64_t inspections_tend(struct templates *templates, uint64_t now_ms);
