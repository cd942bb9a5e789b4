/* DNS messages (RFC 1035), as far as a server that knows one answer needs them. No I/O. */
#pragma once

#include <arpa/nameser.h>

#include "lib/buf.h"
#include "lib/egress/rule.h"

#define DNS_MESSAGE_MAX UINT16_MAX

struct dns_question {
	/* In lower case, with ? for a byte that is not printable and for a dot within a label. */
	char name[HOST_NAME_SIZE];
	uint16_t type;
	/* The header and the question as they came. Only the header, unless it was understood. */
	size_t len;
	uint8_t bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ];
};

/* Returns ns_r_noerror, another code to answer with, or -EBADMSG for what deserves no answer. */
int dns_parse(struct span query, struct dns_question *q);

/* Each appends a whole reply, and returns 0 or an error of buf_put(). */

/* With one record of the question's type, unless its data is empty. */
int dns_put_reply(struct buf *out, const struct dns_question *q, ns_rcode code, struct span data);
/* With a record whose data is that name, which host_name_parse() has passed. */
int dns_put_name(struct buf *out, const struct dns_question *q, const char *name);
/* Another server's reply to the same question. Over max bytes it is truncated; if unfit, SERVFAIL. */
int dns_put_relayed(struct buf *out, const struct dns_question *q, struct span reply, size_t max);

/* Whether it is under in-addr.arpa or ip6.arpa. The address is none unless it names a whole IPv4 one. */
bool dns_is_reverse(const char *name, struct ip *address);
/* Whether it is that domain, or under it. */
bool dns_is_within(const char *name, const char *domain);
