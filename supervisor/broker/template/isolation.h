/*
 * The tenants of storage.isolated. Whatever template one asks for is enlisted apart for it, so it gets a
 * bake of its own, and core gives its guests copies of the files that they map.
 */
#pragma once

#include "lib/msg/core_msg.h"

struct broker;

/* Its party if the tenant is isolated, or else 0. */
uint64_t isolation_party(const struct broker *b, const char *tenant);
/* Makes the order the tenant's alone, if that is isolated. */
void isolation_apply(const struct broker *b, const char *tenant, struct enlistment *order);
/* Before these rules replace the broker's. Templates that are kept warm start over if need be. */
void isolation_review(struct broker *b, const struct storage_rules *next);
