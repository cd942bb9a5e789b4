/* How each cloud hands out an instance's user-data. */
#pragma once

#include "lib/http_ask.h"

#define PROVIDER_SERVERS 2

struct provider {
	const char *name;
	struct server servers[PROVIDER_SERVERS]; /* by IPv4, and by IPv6 */
	/* Returns 0 with the last answer, whatever its status. */
	int (*ask)(const struct server *server, uint64_t deadline_ms, struct answer *answer,
		   struct error *err);
};

/* NULL if there is none of that name. */
const struct provider *provider_find(const char *name);

/*
 * Leaves the user-data in text, which stays empty if the instance has none. A failure that may pass,
 * as while the network comes up, is tried again until patience_ms is over.
 */
int provider_fetch(const struct provider *provider, uint64_t patience_ms, struct buf *text,
		   struct error *err);
