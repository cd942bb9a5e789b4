/* From a configuration and the kernel's links to what is wanted, and what the operator is told. */
#include <linux/rtnetlink.h>
#include <stdio.h>

#include "init/net/report.h"
#include "lib/config/node_config.h"
#include "tests/support/test.h"

static struct node_config config;
static struct kernel kernel;
static struct layout layout;
static struct network_status status;

static int no_links(void **state)
{
	(void)state;
	kernel.link_count = kernel.address_count = 0;
	return 0;
}

/* The nth has the index n + 2, and the MAC address 02:00:00:00:00:0n. */
static struct link *add_link(const char *name, enum interface_kind kind)
{
	size_t n = kernel.link_count++;
	struct link *link = &kernel.links[n];

	*link = (struct link){ .index = n + 2,
			       .kind = kind,
			       .carrier = true,
			       .own_mac = { 2, 0, 0, 0, 0, n },
			       .mtu = 1500,
			       .mtu_max = 9000 };
	snprintf(link->name, sizeof(link->name), "%s", name);
	return link;
}

static struct ip ip_of(const char *text)
{
	struct ip ip;

	assert_true(ip_parse(text, &ip) == 0 || ip_parse_prefixed(text, &ip) == 0);
	return ip;
}

static struct address *add_address(const struct link *link, const char *text)
{
	kernel.addresses[kernel.address_count] = (struct address){ .link = link->index,
								   .ip = ip_of(text) };
	return &kernel.addresses[kernel.address_count++];
}

static struct port *lay_out(const char *text)
{
	struct error err;

	if (node_config_parse(span_text(text), &config, &err) < 0)
		fail_msg("%s", err.text);
	layout_make(&layout, &config.network, &kernel);
	report_make(&status, &layout, &kernel);
	return layout.ports;
}

static void every_card_asks_by_default_and_the_first_leads(void **state)
{
	(void)state;
	add_link("bond0", INTERFACE_BOND);
	add_link("eth0", INTERFACE_CARD);
	add_link("eth1", INTERFACE_CARD)->dhcp6_advertised = true;

	struct port *ports = lay_out("");

	assert_int_equal(layout.count, 2);
	assert_true(ports[0].metric < ports[1].metric);
	assert_true(port_wants_dhcp(&ports[0], IPV4) && port_wants_dhcp(&ports[1], IPV4));
	assert_true(!port_wants_dhcp(&ports[0], IPV6) && port_wants_dhcp(&ports[1], IPV6));
	assert_false(port_wants_dhcp(&lay_out("network: {ipv6: false}")[1], IPV6));
	while (kernel.link_count < LINKS_MAX)
		add_link("eth2", INTERFACE_CARD);
	lay_out("");
	assert_int_equal(layout.count, INTERFACES_MAX);
}

static void mac_address_has_first_claim_on_a_card(void **state)
{
	const struct link *card = add_link("eth0", INTERFACE_CARD);
	struct port *ports = lay_out("network:\n ethernets:\n  eth0: {dhcp4: true}\n"
				     "  up: {mac: 02:00:00:00:00:00}\n");

	(void)state;
	assert_null(ports[0].link);
	assert_ptr_equal(ports[1].link, card);
	assert_contains(status.problem, "eth0 and up are the same card");
}

static void bond_or_vlan_with_other_settings_is_not_kept(void **state)
{
	static const char text[] = "network:\n vlans: {v: {id: 5, link: b, dhcp4: true}}\n"
				   " bonds: {b: {mode: active-backup, members: [eth0]}}\n";
	struct link *bond = add_link("b", INTERFACE_BOND), *vlan = add_link("v", INTERFACE_VLAN);

	(void)state;
	bond->bond.mode = 1;
	vlan->vlan_id = 5;
	vlan->vlan_link = bond->index;

	struct port *ports = lay_out(text);

	assert_true(ports[0].link == bond && ports[1].link == vlan && ports[2].bond == &ports[0]);
	assert_true(ports[1].metric < ports[0].metric); /* as the file orders them */
	vlan->vlan_id = 6;
	assert_true(lay_out(text)[0].link && !ports[1].link);
	vlan->vlan_id = 5;
	bond->bond.mode = 4;
	assert_true(!lay_out(text)[0].link && !ports[1].link);
}

static void configuration_beats_the_lease(void **state)
{
	struct tenancy t = { .ends_ms = 60000,
			     .lease = {
				     .address = ip_of("10.0.0.2/24"),
				     .mtu = 9001,
				     .route_count = 2,
				     .routes = { { ip_of("0.0.0.0/0"), ip_of("10.0.0.1") },
						 { ip_of("10.1.0.0/16"), ip_of("10.0.0.1") } } } };
	struct address addresses[PORT_ADDRESSES_MAX];
	struct route routes[PORT_ROUTES_MAX];

	(void)state;
	add_link("eth0", INTERFACE_CARD);

	struct port *port = lay_out("");

	port->dhcp[IPV4] = &t;
	assert_int_equal(port_mtu(port), 9000);
	assert_int_equal(port_addresses(port, 20000, addresses), 1);
	assert_true(addresses[0].valid_s == 40 && addresses[0].origin == RTPROT_DHCP);
	assert_int_equal(port_addresses(port, 60000, addresses), 0);

	port = lay_out("network: {ethernets: {eth0: {dhcp4: true, mtu: 1400, gateway4: 10.0.0.9,"
		       " addresses: [10.0.0.2/16]}}}");
	port->dhcp[IPV4] = &t;
	assert_int_equal(port_mtu(port), 1400);
	assert_int_equal(port_addresses(port, 0, addresses), 1);
	assert_true(addresses[0].valid_s == FOREVER_S && addresses[0].ip.prefix == 16);
	assert_int_equal(port_routes(port, routes), 2);
	assert_string_equal(ip_text(&routes[0].ip.via).text, "10.0.0.9");
	assert_int_equal(routes[1].origin, RTPROT_DHCP);
}

static void spare_card_is_a_problem_only_while_none_works(void **state)
{
	(void)state;
	lay_out("");
	assert_contains(status.problem, "no network card");

	struct link *card = add_link("eth0", INTERFACE_CARD);

	add_link("eth1", INTERFACE_CARD)->carrier = false;
	add_address(card, "fe80::2/64");
	lay_out("")->dhcp[IPV4] = &(struct tenancy){ .unanswered = true };
	report_make(&status, &layout, &kernel);
	assert_contains(status.problem, "no DHCP server answers on eth0");
	assert_contains(status.problem, "eth1 has no link");

	add_address(card, "10.0.0.2/24");
	lay_out("");
	assert_string_equal(status.problem, "");
	assert_int_equal(status.address_count, 2);
	assert_string_equal(status.addresses[0].address, "10.0.0.2/24");
	lay_out("network: {ethernets: {eth0: {dhcp4: true}, eth1: {dhcp4: true}, eth7: {}}}");
	assert_contains(status.problem, "there is no card eth7. The machine has eth0 (02:00:");
	assert_contains(status.problem, "eth1 has no link");
}

static void address_in_use_elsewhere_is_a_problem_and_not_listed(void **state)
{
	struct address *a = add_address(add_link("eth0", INTERFACE_CARD), "fd00::2/64");

	(void)state;
	a->tentative = a->duplicate = true;
	lay_out("");
	assert_int_equal(status.address_count, 0);
	assert_string_equal(status.problem, "another machine has the address fd00::2");
}

static void resolvers_are_the_configurations_or_else_the_leases(void **state)
{
	struct tenancy tenancy = { .lease = { .resolver_count = 3 } };

	(void)state;
	add_link("eth0", INTERFACE_CARD);
	tenancy.lease.resolvers[0] = ip_of("fe80::1");
	tenancy.lease.resolvers[1] = tenancy.lease.resolvers[2] = ip_of("10.0.2.3");
	lay_out("")->dhcp[IPV4] = &tenancy;
	report_resolvers(&status, &config.network, &layout);
	assert_int_equal(status.resolver_count, 1);
	assert_string_equal(ip_text(&status.resolvers[0]).text, "10.0.2.3");

	lay_out("network: {resolvers: [192.0.2.53]}")->dhcp[IPV4] = &tenancy;
	report_resolvers(&status, &config.network, &layout);
	assert_int_equal(status.resolver_count, 1);
	assert_string_equal(ip_text(&status.resolvers[0]).text, "192.0.2.53");
}

static void status_has_sixteen_addresses_and_link_local_ones_give_way(void **state)
{
	const struct link *link = add_link("eth0", INTERFACE_CARD);
	char text[32];

	(void)state;
	add_address(link, "fe80::1/64");
	for (int i = 1; i <= 17; i++) {
		snprintf(text, sizeof(text), "192.0.2.%d/24", i);
		add_address(link, text);
		lay_out("");
		assert_int_equal(status.address_count, MIN(i + 1, 16));
		assert_string_equal(status.addresses[status.address_count - 1].address,
				    i < 16 ? "fe80::1/64" : "192.0.2.16/24");
	}
}

static void only_so_many_cards_ask_by_default(void **state)
{
	(void)state;
	for (int i = 1; i <= 33; i++) {
		add_link("eth", INTERFACE_CARD);
		lay_out("");
		assert_int_equal(layout.count, MIN(i, 32));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(every_card_asks_by_default_and_the_first_leads, no_links),
		cmocka_unit_test_setup(mac_address_has_first_claim_on_a_card, no_links),
		cmocka_unit_test_setup(bond_or_vlan_with_other_settings_is_not_kept, no_links),
		cmocka_unit_test_setup(configuration_beats_the_lease, no_links),
		cmocka_unit_test_setup(resolvers_are_the_configurations_or_else_the_leases,
				       no_links),
		cmocka_unit_test_setup(spare_card_is_a_problem_only_while_none_works, no_links),
		cmocka_unit_test_setup(address_in_use_elsewhere_is_a_problem_and_not_listed,
				       no_links),
		cmocka_unit_test_setup(status_has_sixteen_addresses_and_link_local_ones_give_way,
				       no_links),
		cmocka_unit_test_setup(only_so_many_cards_ask_by_default, no_links),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
