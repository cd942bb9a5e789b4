/* The network section. The input's first byte picks a start that leads into one of its parts. */
#include <assert.h>

#include "lib/config/node_config.h"
#include "tests/support/lead_in.h"

static void check(const struct network_config *n)
{
	for (uint32_t i = 0; i < n->interface_count; i++) {
		const struct interface_config *c = &n->interfaces[i];

		assert(c->name[0] || c->by_mac);
		assert((c->kind == INTERFACE_BOND) == (c->member_count > 0));
		assert(c->kind != INTERFACE_VLAN ||
		       (c->vlan_id > 0 && n->interfaces[c->vlan_link].kind != INTERFACE_VLAN));
		for (uint32_t a = 0; a < c->address_count; a++)
			assert(ip_is_unicast(&c->addresses[a]));
	}
	for (uint32_t i = 0; i < n->time_server_count; i++)
		assert(n->time_servers[i][0] && n->time_servers[i][0] != '-');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const starts[] = {
		"network:\n ",
		"network:\n time_servers:\n - ",
		"network:\n ethernets:\n  eth0:\n   dhcp4: true\n   mac: ",
		"network:\n ethernets:\n  eth0:\n   addresses:\n   - ",
		"network:\n ethernets:\n  eth0:\n   dhcp4: true\n   routes:\n   - to: ",
		"network:\n bonds:\n  b:\n   dhcp4: true\n   mode: 802.3ad\n   members:\n   - ",
		"network:\n vlans:\n  v:\n   dhcp4: true\n   id: 1\n   link: ",
	};
	static struct node_config config;
	cleanup_buf struct buf text = BUF_INIT(CONFIG_BYTES_MAX);
	struct error err;

	if (!lead_in(&text, starts, span_of(data, size)))
		return 0;
	if (node_config_parse(buf_span(&text), &config, &err) == 0)
		check(&config.network);
	else
		assert(strncmp(err.text, "line ", 5) == 0);
	return 0;
}
