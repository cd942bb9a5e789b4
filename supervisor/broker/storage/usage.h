/* What tenants have stored, in sum. */
#pragma once

#include "supervisor/broker/broker.h"

#define USAGE_PAGE_TENANTS 192

/* For STORAGE_USAGE. */
void usage_ask(struct broker *b, const struct broker_msg *m);

struct storage_usage usage_of(const struct broker *b, const char *tenant);
void usage_tell(struct broker *b, uint64_t id, const struct storage_usage *usages, size_t count,
		bool more);
