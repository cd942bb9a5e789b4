/* DNS messages (RFC 1035): the queries that egress builds, and the replies, which it does not trust. */
#pragma once

#include <arpa/nameser.h>

#include "lib/egress/rule.h"

#define DNS_QUERY_MAX (NS_HFIXEDSZ + HOST_NAME_SIZE + 1 + NS_QFIXEDSZ)
#define DNS_REPLY_MAX (16 * KIB)
/* Of one family. Any more are passed over. */
#define DNS_ADDRESSES_MAX 8
#define DNS_ALIASES_MAX 16

struct dns_query {
	uint16_t type;
	size_t len;
	uint8_t bytes[DNS_QUERY_MAX];
};

struct dns_answer {
	uint32_t ttl_s; /* the least on the way to the addresses */
	uint32_t count;
	struct ip addresses[DNS_ADDRESSES_MAX]; /* unmapped */
};

static inline bool dns_is_address_type(uint16_t type)
{
	return type == ns_t_a || type == ns_t_aaaa;
}

/* Whether records of this type are looked up for a guest, and passed on to it. */
bool dns_is_relayed_type(uint16_t type);

/* name is as host_name_parse() leaves it. */
struct dns_query dns_query(const char *name, uint16_t type, uint16_t id);

/*
 * Finds the addresses, if any, that the reply gives to the query's name or to what that is an alias
 * of. Returns 0, or
 *   -ESRCH     it is no reply to this query
 *   -EMSGSIZE  it is truncated
 *   -ENOENT    there is no such name
 *   -EIO       the resolver failed, or refused
 *   -EBADMSG   it is malformed
 */
int dns_read(const struct dns_query *query, struct span reply, struct dns_answer *answer);

/*
 * Appends what a guest may see of a reply that dns_read() took: the question and the answers, up to
 * any that is an address. An empty reply gives the question alone. Returns 0 or a negative errno.
 */
int dns_put_relayed(const struct dns_query *query, struct span reply, struct buf *out);
