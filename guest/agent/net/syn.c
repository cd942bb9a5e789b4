#include "guest/agent/net/syn.h"

#include <errno.h>

#define IPV4_HEADER_BYTES 20
#define IPV6_HEADER_BYTES 40

/* In both versions the destination follows the source. */
static void read_addresses(const uint8_t *bytes, uint8_t family, struct syn *syn)
{
	struct ip ip = { .family = family };
	size_t size = ip_size(&ip);

	ip.prefix = 8 * size;
	syn->from.ip = syn->to.ip = ip;
	memcpy(syn->from.ip.bytes, bytes, size);
	memcpy(syn->to.ip.bytes, bytes + size, size);
}

/* Each of these two takes all that precedes the protocol's own header, and returns the protocol. */

static int take_ipv4(struct cursor *c, struct syn *syn)
{
	struct span header, options;

	if (cursor_take(c, IPV4_HEADER_BYTES, &header) < 0)
		return -EBADMSG;

	size_t len = (size_t)4 * (header.data[0] & 0xf);
	bool later_fragment = be16_at(header.data + 6) & 0x1fff;

	if (len < header.len || later_fragment || cursor_take(c, len - header.len, &options) < 0)
		return -EBADMSG;
	read_addresses(header.data + 12, AF_INET, syn);
	return header.data[9];
}

static int take_ipv6(struct cursor *c, struct syn *syn)
{
	struct span header, rest;

	if (cursor_take(c, IPV6_HEADER_BYTES, &header) < 0)
		return -EBADMSG;
	read_addresses(header.data + 8, AF_INET6, syn);

	int next = header.data[6];

	while (next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS) {
		if (cursor_take(c, 8, &header) < 0 ||
		    cursor_take(c, (size_t)8 * header.data[1], &rest) < 0)
			return -EBADMSG;
		next = header.data[0];
	}
	return next;
}

int syn_parse(struct span packet, struct syn *syn)
{
	int version = packet.len > 0 ? packet.data[0] >> 4 : 0;
	struct cursor c = cursor_of(packet);
	struct span ports;
	struct syn found;

	if ((version != 4 && version != 6) ||
	    (version == 4 ? take_ipv4 : take_ipv6)(&c, &found) != IPPROTO_TCP ||
	    cursor_take(&c, 4, &ports) < 0)
		return -EBADMSG;
	found.from.port = be16_at(ports.data);
	found.to.port = be16_at(ports.data + 2);
	*syn = found;
	return 0;
}
