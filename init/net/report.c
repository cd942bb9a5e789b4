#include "init/net/report.h"

#include <stdarg.h>
#include <stdio.h>

void report_problem(struct network_status *status, const char *format, ...)
{
	char text[ERROR_SIZE];
	size_t used = strlen(status->problem);
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (used == 0 || used + strlen(". ") + strlen(text) < sizeof(status->problem))
		snprintf(status->problem + used, sizeof(status->problem) - used, "%s%s",
			 used ? ". " : "", text);
}

static bool is_live(const struct address *address, const struct layout *layout)
{
	const struct port *port = layout_port_of(layout, address->link);

	return port && port->link->carrier && !address->tentative;
}

bool address_is_usable(const struct address *address, const struct layout *layout)
{
	return is_live(address, layout) && !ip_is_link_local6(&address->ip);
}

static void list_addresses(struct network_status *status, const struct layout *layout,
			   const struct kernel *k, bool link_local)
{
	for (const struct address *a = k->addresses; a < k->addresses + k->address_count; a++) {
		if (!is_live(a, layout) || ip_is_link_local6(&a->ip) != link_local ||
		    status->address_count == ADDRESSES_MAX)
			continue;

		const struct port *port = layout_port_of(layout, a->link);
		typeof(status->addresses[0]) *entry = &status->addresses[status->address_count++];

		snprintf(entry->interface, sizeof(entry->interface), "%s",
			 port->config->name[0] ? port->config->name : port->link->name);
		snprintf(entry->address, sizeof(entry->address), "%s",
			 ip_text_prefixed(&a->ip).text);
	}
}

static void explain_absence(struct network_status *status, const struct port *port)
{
	const struct interface_config *c = port->config;

	if (port->twin)
		report_problem(status, "%s and %s are the same card; keep one in the configuration",
			       port->name, port->twin->name);
	else if (c->by_mac)
		report_problem(status, "no card has the MAC address %s", mac_text(c->mac).text);
	else if (c->kind == INTERFACE_CARD)
		report_problem(status, "there is no card %s", c->name);
}

static void list_cards(struct network_status *status, const struct kernel *k)
{
	char cards[ERROR_SIZE / 2] = "";

	for (const struct link *link = k->links; link < k->links + k->link_count; link++) {
		size_t used = strlen(cards);

		if (link->kind == INTERFACE_CARD)
			snprintf(cards + used, sizeof(cards) - used, "%s%s (%s)", used ? ", " : "",
				 link->name, mac_text(link->own_mac).text);
	}
	if (cards[0])
		report_problem(status, "The machine has %s", cards);
	else
		report_problem(status,
			       "the machine has no network card that kiln has a driver for");
}

static void check_port(struct network_status *status, const struct port *port)
{
	if (!port->link->carrier) {
		/* A VLAN's link is its parent's, which speaks for itself. */
		if (!port->parent)
			report_problem(status, "%s has no link; check the cable and the switch",
				       port->name);
		return;
	}
	for (enum family f = 0; f < FAMILIES; f++)
		if (port->dhcp[f] && port->dhcp[f]->unanswered)
			report_problem(status,
				       "no DHCP%s server answers on %s; check the network, or "
				       "configure an address",
				       f == IPV4 ? "" : "v6", port->name);
}

static void check_ports(struct network_status *status, const struct layout *layout,
			const struct kernel *k)
{
	bool missing = layout->count == 0;

	for (const struct port *port = layout->ports; port < layout->ports + layout->count;
	     port++) {
		if (!port->link)
			explain_absence(status, port);
		missing |= !port->link && port->config->kind == INTERFACE_CARD;
	}
	if (missing)
		list_cards(status, k);
	for (const struct port *port = layout->ports; port < layout->ports + layout->count; port++)
		if (port->link)
			check_port(status, port);
}

static void add_resolvers(struct network_status *status, const struct ip *resolvers, size_t count)
{
	for (size_t i = 0; i < count && status->resolver_count < RESOLVERS_MAX; i++) {
		bool known = false;

		for (uint32_t j = 0; j < status->resolver_count; j++)
			known |= ip_equal(&status->resolvers[j], &resolvers[i]);
		if (!known && !ip_is_link_local6(&resolvers[i]))
			status->resolvers[status->resolver_count++] = resolvers[i];
	}
}

void report_resolvers(struct network_status *status, const struct network_config *network,
		      const struct layout *layout)
{
	add_resolvers(status, network->resolvers, network->resolver_count);
	if (status->resolver_count > 0)
		return;
	for (const struct port *port = layout->ports; port < layout->ports + layout->count; port++)
		for (enum family f = 0; f < FAMILIES; f++)
			if (port->dhcp[f])
				add_resolvers(status, port->dhcp[f]->lease.resolvers,
					      port->dhcp[f]->lease.resolver_count);
}

void report_make(struct network_status *status, const struct layout *layout, const struct kernel *k)
{
	memset(status, 0, sizeof(*status));
	list_addresses(status, layout, k, false);
	/* Where no card is named, spare ones are normal, and one that works is enough. */
	if (!layout->every_card || status->address_count == 0)
		check_ports(status, layout, k);
	list_addresses(status, layout, k, true);
	for (const struct address *a = k->addresses; a < k->addresses + k->address_count; a++)
		if (a->duplicate)
			report_problem(status, "another machine has the address %s",
				       ip_text(&a->ip).text);
}
