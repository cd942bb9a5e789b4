/* Which interfaces there are and how they are stacked; resolvers; time servers. */
#include "lib/config/network.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "lib/config/network_addressing.h"

#define VLAN_ID_MAX 4094
#define DNS_LABEL_MAX 63

struct reader {
	struct network_config *network;
	struct config_value maps[INTERFACES_MAX]; /* absent for a card that has no entry */
	struct error err;			  /* each value notes its own mistakes */
};

struct choice {
	const char *word;
	uint8_t value;
};

struct mac_text mac_text(const uint8_t mac[MAC_BYTES])
{
	struct mac_text out;

	snprintf(out.text, sizeof(out.text), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1],
		 mac[2], mac[3], mac[4], mac[5]);
	return out;
}

static bool parse_mac(const char *text, uint8_t mac[MAC_BYTES])
{
	for (size_t i = 0; i < MAC_BYTES; i++, text += 3) {
		if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]) ||
		    (i == MAC_BYTES - 1 ? text[2] != '\0' : text[2] != ':' && text[2] != '-'))
			return false;
		mac[i] = strtoul(text, NULL, 16);
	}
	return true;
}

/* Nothing on a node renames a card. */
static bool is_kernels_name(const char *name)
{
	return strncmp(name, "eth", 3) == 0 && name[3] && strlen(name) < INTERFACE_NAME_SIZE &&
	       !name[3 + strspn(name + 3, "0123456789")];
}

static struct interface_config *by_name(struct network_config *network, const char *name)
{
	for (uint32_t i = 0; name[0] && i < network->interface_count; i++)
		if (strcmp(network->interfaces[i].name, name) == 0)
			return &network->interfaces[i];
	return NULL;
}

static struct interface_config *by_mac(struct network_config *network, const uint8_t *mac)
{
	for (uint32_t i = 0; i < network->interface_count; i++)
		if (network->interfaces[i].by_mac &&
		    memcmp(network->interfaces[i].mac, mac, MAC_BYTES) == 0)
			return &network->interfaces[i];
	return NULL;
}

static const struct interface_config *bond_of(const struct network_config *network, uint32_t index)
{
	for (uint32_t i = 0; i < network->interface_count; i++)
		for (uint32_t m = 0; m < network->interfaces[i].member_count; m++)
			if (network->interfaces[i].members[m] == index)
				return &network->interfaces[i];
	return NULL;
}

static struct interface_config *add(struct reader *r, const struct config_value *where,
				    const char *name, enum interface_kind kind)
{
	if (r->network->interface_count == INTERFACES_MAX) {
		config_fail(where, &r->err, "there are over %d cards, bonds and VLANs; remove some",
			    INTERFACES_MAX);
		return NULL;
	}

	struct interface_config *interface = &r->network->interfaces[r->network->interface_count++];

	snprintf(interface->name, sizeof(interface->name), "%s", name);
	interface->kind = kind;
	interface->line = where->line;
	return interface;
}

/* What a bond or VLAN names. A card needs no entry of its own. */
static struct interface_config *referred_to(struct reader *r, const struct config_value *value)
{
	struct interface_config *found;
	uint8_t mac[MAC_BYTES];
	const char *text = "";

	if (config_text(value, &text, &r->err) < 0)
		return NULL;
	if (parse_mac(text, mac)) {
		found = by_mac(r->network, mac) ?: add(r, value, "", INTERFACE_CARD);
		if (found) {
			found->by_mac = true;
			memcpy(found->mac, mac, MAC_BYTES);
		}
		return found;
	}
	if ((found = by_name(r->network, text)))
		return found;
	if (is_kernels_name(text))
		return add(r, value, text, INTERFACE_CARD);
	config_fail(value, &r->err,
		    "there is no interface \"%.48s\"; use a name from this file, a MAC address, or "
		    "a kernel's name such as eth0",
		    text);
	return NULL;
}

static void read_card(struct reader *r, const struct config_value *map,
		      struct interface_config *card)
{
	struct config_value mac = config_member(map, "mac");
	const struct interface_config *other;
	const char *text = NULL;

	if (config_text(&mac, &text, &r->err) < 0)
		return;
	if (!text) {
		if (!is_kernels_name(card->name))
			config_fail(
				map, &r->err,
				"a node calls its cards eth0, eth1 and so on; use such a name, or "
				"add \"mac:\" with this card's MAC address");
	} else if (!parse_mac(text, card->mac) || card->mac[0] & 1) {
		config_fail(
			&mac, &r->err,
			"\"%.48s\" is not a card's MAC address; write one like 52:54:00:12:34:56",
			text);
	} else if ((other = by_mac(r->network, card->mac))) {
		config_fail(&mac, &r->err, "%s on line %u is the same card; keep one", other->name,
			    other->line);
	} else {
		card->by_mac = true;
	}
}

/* choices ends with an empty one. */
static int read_choice(struct reader *r, const struct config_value *value,
		       const struct choice *choices, uint8_t *chosen)
{
	char words[ERROR_SIZE / 4] = "";
	const char *text = NULL;
	int result = config_text(value, &text, &r->err);

	if (!text)
		return result;
	for (const struct choice *c = choices; c->word; c++) {
		size_t used = strlen(words);

		if (strcasecmp(text, c->word) == 0) {
			*chosen = c->value;
			return 0;
		}
		snprintf(words + used, sizeof(words) - used, "%s%s", used ? " or " : "", c->word);
	}
	return config_fail(value, &r->err, "\"%.48s\" is not supported; use %s", text, words);
}

/* The kernel's numbers, from <linux/if_bonding.h>. `kiln config check` runs on other systems too. */
enum {
	BOND_MODE_ACTIVEBACKUP = 1,
	BOND_MODE_8023AD = 4,
	BOND_XMIT_POLICY_LAYER2 = 0,
	BOND_XMIT_POLICY_LAYER34 = 1,
	BOND_XMIT_POLICY_LAYER23 = 2,
};

static void read_bond_options(struct reader *r, const struct config_value *map,
			      struct bond_options *bond)
{
	static const struct choice modes[] = { { "active-backup", BOND_MODE_ACTIVEBACKUP },
					       { "802.3ad", BOND_MODE_8023AD },
					       {} };
	static const struct choice rates[] = { { "slow", 0 }, { "fast", 1 }, {} };
	static const struct choice policies[] = { { "layer2", BOND_XMIT_POLICY_LAYER2 },
						  { "layer2+3", BOND_XMIT_POLICY_LAYER23 },
						  { "layer3+4", BOND_XMIT_POLICY_LAYER34 },
						  {} };
	struct config_value mode = config_member(map, "mode");
	struct config_value rate = config_member(map, "lacp_rate");
	struct config_value policy = config_member(map, "hash_policy");

	if (!mode.node) {
		config_fail(
			map, &r->err,
			"a bond needs a mode; add \"mode: 802.3ad\" if the switch speaks LACP, or "
			"else \"mode: active-backup\"");
		return;
	}
	if (read_choice(r, &mode, modes, &bond->mode) < 0)
		return;
	if (bond->mode == BOND_MODE_8023AD) {
		bond->hash_policy = BOND_XMIT_POLICY_LAYER34;
		read_choice(r, &rate, rates, &bond->lacp_fast);
		read_choice(r, &policy, policies, &bond->hash_policy);
	} else if (rate.node || policy.node) {
		config_fail(rate.node ? &rate : &policy, &r->err,
			    "this is only for the mode 802.3ad; remove it");
	}
}

static void check_member_is_bare(struct reader *r, const struct config_value *map, const char *bond)
{
	static const char *const keys[] = { ADDRESSING_KEYS };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
		struct config_value value = config_member(map, keys[i]);

		if (value.node)
			config_fail(&value, &r->err,
				    "this card is a member of %s; move the setting to the bond",
				    bond);
	}
}

static void read_bond(struct reader *r, const struct config_value *map,
		      struct interface_config *bond)
{
	struct config_value members = config_member(map, "members");

	read_bond_options(r, map, &bond->bond);
	if (config_list(&members, "[eth0, eth1]", &r->err) < 0)
		return;
	if (config_count(&members) == 0)
		config_fail(map, &r->err, "a bond needs cards; add \"members: [eth0, eth1]\"");
	for (size_t i = 0, count = network_list(&members, "", BOND_MEMBERS_MAX); i < count; i++) {
		struct config_value item = config_item(&members, i);
		struct interface_config *card = referred_to(r, &item);

		if (!card)
			continue;

		uint32_t index = card - r->network->interfaces;
		const struct interface_config *owner = bond_of(r->network, index);

		if (card->kind != INTERFACE_CARD) {
			config_fail(&item, &r->err, "%s is not a card; list only cards",
				    card->name);
		} else if (owner) {
			config_fail(&item, &r->err, "%s is a member of %s already; list it once",
				    card->name[0] ? card->name : mac_text(card->mac).text,
				    owner->name);
		} else {
			check_member_is_bare(r, &r->maps[index], bond->name);
			card->ipv6 = false;
			bond->members[bond->member_count++] = index;
		}
	}
}

static void read_vlan(struct reader *r, const struct config_value *map,
		      struct interface_config *vlan)
{
	struct config_value id = config_member(map, "id"), link = config_member(map, "link");
	struct config_value mtu = config_member(map, "mtu");
	struct setting number = {};

	if (!id.node)
		config_fail(map, &r->err, "a VLAN needs its number; add \"id: 100\" or the like");
	if (!link.node)
		config_fail(map, &r->err,
			    "a VLAN needs a card or bond; add \"link: eth0\" or the like");
	config_number(&id, UNITS_COUNT, 1, VLAN_ID_MAX, &number, &r->err);

	const struct interface_config *parent = link.node ? referred_to(r, &link) : NULL;

	if (!parent)
		return;
	vlan->vlan_link = parent - r->network->interfaces;

	const struct interface_config *bond = bond_of(r->network, vlan->vlan_link);

	if (parent->kind == INTERFACE_VLAN)
		config_fail(&link, &r->err, "%s is a VLAN; name a card or a bond", parent->name);
	else if (bond)
		config_fail(&link, &r->err, "that card is a member of %s; name the bond",
			    bond->name);
	else if (vlan->mtu > (parent->mtu ?: MTU_DEFAULT))
		config_fail(&mtu, &r->err,
			    "that is over its link's %u; give the link \"mtu: %u\" too",
			    parent->mtu ?: MTU_DEFAULT, vlan->mtu);
	for (const struct interface_config *other = r->network->interfaces; other < vlan; other++)
		if (number.line && other->vlan_id == number.value &&
		    other->vlan_link == vlan->vlan_link)
			config_fail(&id, &r->err, "%s on line %u is the same VLAN; keep one",
				    other->name, other->line);
	vlan->vlan_id = number.value;
}

static const struct {
	const char *section;
	const char *const *keys;
	void (*read)(struct reader *r, const struct config_value *map,
		     struct interface_config *interface);
} kinds[] = {
	[INTERFACE_CARD] = { "ethernets", (const char *const[]){ "mac", ADDRESSING_KEYS, NULL },
			     read_card },
	[INTERFACE_BOND] = { "bonds",
			     (const char *const[]){ "members", "mode", "lacp_rate", "hash_policy",
						    ADDRESSING_KEYS, NULL },
			     read_bond },
	[INTERFACE_VLAN] = { "vlans", (const char *const[]){ "id", "link", ADDRESSING_KEYS, NULL },
			     read_vlan },
};

static bool is_reserved(const char *name, enum interface_kind kind)
{
	static const char *const names[] = { "lo", "all", "default", "bonding_masters", "config" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return kind != INTERFACE_CARD && is_kernels_name(name);
}

static void list_interfaces(struct reader *r, const struct config_value *section,
			    enum interface_kind kind)
{
	if (config_map(section, NULL, &r->err) < 0)
		return;
	for (size_t i = 0; i < config_count(section); i++) {
		const char *name;
		struct config_value map = config_member_at(section, i, &name);
		const struct interface_config *other = by_name(r->network, name);

		/* config_map() has noted a name that comes twice in one section. */
		if (other && other->kind != kind)
			config_fail(&map, &r->err, "line %u has this name too; choose another",
				    other->line);
		else if (is_reserved(name, kind))
			config_fail(&map, &r->err, "the kernel uses this name; choose another");
		if (other || config_check_name(&map, name, "._-", INTERFACE_NAME_SIZE, &r->err) < 0)
			continue;
		if (!add(r, &map, name, kind))
			return;
		if (config_map(&map, kinds[kind].keys, &r->err) == 0)
			r->maps[r->network->interface_count - 1] = map;
	}
}

static bool is_host_name(const char *text)
{
	size_t label = 0, len = 0;
	bool letters = false;

	for (; text[len]; len++) {
		if (text[len] == '.' ?
			    label == 0 :
			    !isalnum((unsigned char)text[len]) && (text[len] != '-' || !label))
			return false;
		label = text[len] == '.' ? 0 : label + 1;
		letters |= isalpha((unsigned char)text[len]) != 0;
		if (label > DNS_LABEL_MAX)
			return false;
	}
	return letters && len < HOST_NAME_SIZE;
}

/* Only a gateway has an interface to go with such an address. */
static bool read_server(struct reader *r, const struct config_value *item, struct ip *ip)
{
	if (!network_host(item, ip))
		return false;
	if (ip_is_link_local6(ip))
		config_fail(item, &r->err, "%s is link-local; use the server's global address",
			    ip_text(ip).text);
	return !ip_is_link_local6(ip);
}

static void read_resolvers(struct reader *r, const struct config_value *list)
{
	struct network_config *n = r->network;

	for (size_t i = 0, count = network_list(list, "[192.0.2.53]", RESOLVERS_MAX); i < count;
	     i++) {
		struct config_value item = config_item(list, i);

		n->resolver_count += read_server(r, &item, &n->resolvers[n->resolver_count]);
	}
}

static void read_time_servers(struct reader *r, const struct config_value *list, bool resolvable)
{
	struct network_config *n = r->network;
	size_t count = network_list(list, "[ntp.example.com]", TIME_SERVERS_MAX);

	for (size_t i = 0; i < count; i++) {
		struct config_value item = config_item(list, i);
		const char *text = "";
		struct ip ip;

		if (config_text(&item, &text, &r->err) < 0)
			continue;
		if (ip_parse(text, &ip) == 0)
			read_server(r, &item, &ip);
		else if (!is_host_name(text))
			config_fail(&item, &r->err,
				    "\"%.48s\" is not a host; write a name like ntp.example.com or "
				    "an address, with no port",
				    text);
		else if (!resolvable)
			config_fail(
				&item, &r->err,
				"nothing can look up %.48s; add \"resolvers\", or write its address",
				text);
		snprintf(n->time_servers[n->time_server_count++], HOST_NAME_SIZE, "%s", text);
	}
}

void network_config_read(const struct config_value *map, struct network_config *network)
{
	static const char *const keys[] = { "ethernets", "bonds",	 "vlans", "ipv6",
					    "resolvers", "time_servers", NULL };
	size_t earlier = map->mistakes ? map->mistakes->count : 0;
	struct reader r = { .network = network };
	struct setting ipv6 = { .value = true };

	if (config_map(map, keys, &r.err) < 0)
		return;

	struct config_value ipv6_flag = config_member(map, "ipv6");
	struct config_value resolvers = config_member(map, "resolvers");
	struct config_value time_servers = config_member(map, "time_servers");

	config_bool(&ipv6_flag, &ipv6, &r.err);
	network->ipv6_off = !ipv6.value;
	for (enum interface_kind kind = 0; kind < INTERFACE_KINDS; kind++) {
		struct config_value section = config_member(map, kinds[kind].section);

		list_interfaces(&r, &section, kind);
	}

	bool dhcp = network->interface_count == 0, reachable = dhcp;

	for (uint32_t i = 0; i < network->interface_count; i++) {
		struct interface_config *interface = &network->interfaces[i];

		if (!r.maps[i].node)
			continue;
		addressing_read(&r.maps[i], network, interface);
		kinds[interface->kind].read(&r, &r.maps[i], interface);
		dhcp |= interface->dhcp4 || interface->dhcp6 != DHCP6_NEVER;
		reachable |= dhcp || interface->accept_ra || interface->address_count > 0;
	}
	/* These two would only echo another mistake. */
	bool sound = !map->mistakes || map->mistakes->count == earlier;

	if (sound && !reachable)
		config_fail(
			map, &r.err,
			"no interface would get an address; give one \"dhcp4: true\" or \"addresses\"");
	read_resolvers(&r, &resolvers);
	read_time_servers(&r, &time_servers, !sound || dhcp || config_count(&resolvers) > 0);
}
