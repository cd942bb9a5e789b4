/* Giving a volume labels, in its record, so that they outlast a power cut and go into its archive. */
#pragma once

#include "supervisor/broker/policy/labels.h"

/*
 * INTAKE_DONE once the volume has them, or if there is no such volume. Until then the node keeps trying,
 * whether or not it is asked again. b->stirred is set after each try.
 */
enum intake brands_put(struct broker *b, const char *tenant, const char *volume, uint32_t labels,
		       struct refusal *obstacle);
/* Those that it has, and those on their way to it. */
uint32_t brands_of(const struct broker *b, const struct entry *volume);
