#include "lib/ip.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "lib/util.h"

int ip_parse(const char *text, struct ip *ip)
{
	struct ip parsed = { .family = strchr(text, ':') ? AF_INET6 : AF_INET };

	if (inet_pton(parsed.family, text, parsed.bytes) != 1)
		return -EINVAL;
	parsed.prefix = 8 * ip_size(&parsed);
	*ip = parsed;
	return 0;
}

int ip_parse_prefixed(const char *text, struct ip *ip)
{
	size_t len = strcspn(text, "/");
	const char *prefix = text + len + (text[len] == '/');
	size_t digits = strspn(prefix, "0123456789");
	char address[INET6_ADDRSTRLEN] = "";
	struct ip parsed;

	if (len >= sizeof(address) || digits < 1 || digits > 3 || prefix[digits])
		return -EINVAL;
	memcpy(address, text, len);

	unsigned long bits = strtoul(prefix, NULL, 10);

	if (ip_parse(address, &parsed) < 0 || bits > parsed.prefix)
		return -EINVAL;
	parsed.prefix = bits;
	*ip = parsed;
	return 0;
}

struct ip_text ip_text(const struct ip *ip)
{
	struct ip_text out = { "" };

	inet_ntop(ip->family, ip->bytes, out.text, sizeof(out.text));
	return out;
}

struct ip_text ip_text_prefixed(const struct ip *ip)
{
	struct ip_text out = ip_text(ip);
	size_t len = strlen(out.text);

	snprintf(out.text + len, sizeof(out.text) - len, "/%u", ip->prefix);
	return out;
}

struct ip ip_network(const struct ip *ip)
{
	struct ip network = *ip;

	for (size_t bit = ip->prefix; bit < 8 * sizeof(ip->bytes); bit++)
		network.bytes[bit / 8] &= ~(0x80 >> bit % 8);
	return network;
}

bool ip_is_unicast(const struct ip *ip)
{
	static const uint8_t zeros[10], broadcast[4] = { 255, 255, 255, 255 };
	uint8_t first = ip->bytes[0];

	if (ip->family == AF_INET)
		return first != 0 && first != 127 && first >> 4 != 0xe &&
		       memcmp(ip->bytes, broadcast, sizeof(broadcast)) != 0;
	/* The zeros start ::, ::1 and the forms that hold an IPv4 address. */
	return ip->family == AF_INET6 && first != 0xff &&
	       memcmp(ip->bytes, zeros, sizeof(zeros)) != 0;
}

bool ip_is_link_local6(const struct ip *ip)
{
	return ip->family == AF_INET6 && ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
}

bool ip_contains(const struct ip *outer, const struct ip *inner)
{
	struct ip network = ip_network(outer), widened = *inner;

	widened.prefix = outer->prefix;
	widened = ip_network(&widened);
	return inner->prefix >= outer->prefix && ip_equal(&network, &widened);
}

struct ip ip_unmapped(const struct ip *ip)
{
	static const struct ip mapped = { AF_INET6, 96, { [10] = 0xff, 0xff } };
	struct ip plain = { .family = AF_INET, .prefix = ip->prefix - mapped.prefix };

	memcpy(plain.bytes, ip->bytes + 12, 4);
	return ip_contains(&mapped, ip) ? plain : *ip;
}

void ip_fields(struct wire *w, struct ip *ip)
{
	if (!w->out)
		*ip = (struct ip){ 0 };
	wire_u8(w, &ip->family);
	wire_check(w, ip->family == 0 || ip->family == AF_INET || ip->family == AF_INET6);
	if (ip->family == 0)
		return;
	wire_u8(w, &ip->prefix);
	wire_check(w, ip->prefix <= 8 * ip_size(ip));
	wire_bytes(w, ip->bytes, ip_size(ip));
}
