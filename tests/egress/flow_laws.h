/* What holds for any bytes from a resolver, a guest or a proxy. Each aborts if it does not. */
#pragma once

#include "supervisor/egress/dns.h"

/* Makes out an empty reply to the query, and adds to it in the order of the sections. */
void sample_reply(struct span query, struct buf *out);
void sample_record(struct buf *out, ns_sect section, const char *name, uint16_t type,
		   uint32_t ttl_s, struct span data);

/* Returns what dns_read() does. */
int law_of_dns(const struct dns_query *query, struct span reply);
/* These give the bytes a piece at a time, and return as unframe() and socks_advance() last did. */
int law_of_frames(struct span bytes, size_t piece);
int law_of_socks(struct span bytes, size_t piece, bool with_user);
