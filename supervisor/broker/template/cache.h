/*
 * Tenants' layers and uploads. They count against no quota. Instead the least recently used are dropped,
 * past these bounds and when the disk runs short; but none that a running build has been told of.
 */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/template/stock.h"

/* A tenant's; or its quota, if that is less. */
#define CACHE_BYTES_MAX (256 * GIB)
#define TENANT_CACHE_ITEMS_MAX 4096
#define CACHE_ITEMS_MAX 8192
/* Of the broker's memory. */
#define CACHE_CATALOG_BYTES_MAX (32 * MIB)
/* For so long, a full disk does not take an upload from the build that is to come. */
#define UPLOAD_AWAITED_MS (3600 * 1000ULL)

/* The disk is short with less free. */
static inline uint64_t cache_spare_bytes(uint64_t disk_bytes)
{
	return 2 * STATE_LOW_BYTES + MIN(disk_bytes / 16, 8 * GIB);
}

uint64_t cache_bound_bytes(const struct broker *b, const char *tenant);

/* What a short disk could have back. */
uint64_t cache_sparable_bytes(const struct broker *b);

/* The newest of that key, which counts as used; or NULL. by_operator leaves out clients' uploads. */
struct stock *cache_find(struct broker *b, const char *tenant, enum item_kind kind, const char *key,
			 bool by_operator);
/* After one has been stored: it takes the place of any other of its key. */
void cache_welcome(struct broker *b, const struct stock *s);
/* The build that has this bit in their users has ended. */
void cache_release(struct broker *b, uint32_t user);

/*
 * Drops what stands in the way of so many more bytes of the tenant's. Returns false while the change
 * should wait for that; its step is then called again.
 */
bool cache_makes_room(struct broker *b, struct change *c, const char *tenant, uint64_t bytes);

/* Hides it, and has it removed in its turn. This also takes a template's version. */
void cache_discard(struct broker *b, struct stock *s);
/* Returns when it is next due. */
uint64_t cache_tend(struct broker *b);
