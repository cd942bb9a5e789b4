#include "lib/msg/lease_msg.h"

static void address_fields(struct wire *w, struct ip *ip, uint8_t family)
{
	WIRE_OBJECT(w, *ip);

	struct ip whole = *ip;

	whole.prefix = 8 * ip_size(ip);
	whole = ip_network(&whole);
	wire_check(w, ip->family == 0 || ip->family == family ||
			      (!family && (ip->family == AF_INET || ip->family == AF_INET6)));
	wire_check(w, ip->prefix <= whole.prefix && ip_same_host(ip, &whole));
}

static bool is_host(const struct ip *ip)
{
	return ip_is_unicast(ip) && ip->prefix == 8 * ip_size(ip);
}

static void route_fields(struct wire *w, struct ip_route *route, uint8_t family)
{
	address_fields(w, &route->to, family);
	address_fields(w, &route->via, family);

	struct ip network = ip_network(&route->to);

	wire_check(w, route->to.family && ip_equal(&network, &route->to));
	wire_check(w, is_host(&route->via) || ip_equal(&route->via, &(struct ip){}));
}

void lease_msg_fields(struct wire *w, void *message)
{
	struct lease_msg *m = message;
	struct lease *lease = &m->lease;

	if (!w->out)
		*m = (struct lease_msg){};
	wire_count(w, &m->event, LEASE_EVENTS - 1);
	address_fields(w, &lease->address, 0);
	if (!lease->address.family)
		return;
	wire_count(w, &lease->seconds, LEASE_MAX_S);
	wire_count(w, &lease->mtu, UINT16_MAX);
	wire_check(w, ip_is_unicast(&lease->address) && lease->address.prefix > 0 &&
			      lease->seconds >= LEASE_MIN_S &&
			      (!lease->mtu || lease->mtu >= MTU_IPV6_MIN));
	wire_count(w, &lease->route_count, LEASE_ROUTES_MAX);
	for (uint32_t i = 0; i < lease->route_count; i++)
		route_fields(w, &lease->routes[i], lease->address.family);
	wire_count(w, &lease->resolver_count, RESOLVERS_MAX);
	for (uint32_t i = 0; i < lease->resolver_count; i++) {
		address_fields(w, &lease->resolvers[i], lease->address.family);
		wire_check(w, is_host(&lease->resolvers[i]));
	}
}
