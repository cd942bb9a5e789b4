#include "guest/agent/net/interface.h"

#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>

#include "guest/agent/boot/boot_record.h"
#include "lib/file.h"
#include "lib/ip.h"
#include "lib/linux/netlink.h"
#include "lib/util.h"

/* The kernel makes this one by itself. */
#define DUMMY "dummy0"
#define NAME "eth0"
#define MAC_BYTES 6
#define RESOLV_CONF "/etc/resolv.conf"

#define ADDRESS4 INTERFACE_ADDRESS4 "/30"
#define GATEWAY4 "192.0.0.1"
#define ADDRESS6 INTERFACE_ADDRESS6 "/126"
#define GATEWAY6 "fd6b:696c:6e00::1"

#define SYSCTL "/proc/sys/net/"
#define CONNTRACK SYSCTL "netfilter/nf_conntrack_"
#define TRACKED_MIN 8192

static const struct {
	const char *path;
	int value;
} settings[] = {
	/* No link-local address, and no timer that looks for routers. */
	{ SYSCTL "ipv6/conf/" DUMMY "/addr_gen_mode", 1 },
	{ SYSCTL "ipv6/conf/" DUMMY "/accept_ra", 0 },
	/* A container learns by ICMP that its UDP is refused, and would wait if that were held back. */
	{ SYSCTL "ipv4/icmp_ratelimit", 0 },
	{ SYSCTL "ipv6/icmp/ratelimit", 0 },
	/* A redirect lasts as long as its record. Those of closed connections must not fill the table, */
	{ CONNTRACK "tcp_timeout_time_wait", 2 },
	{ CONNTRACK "tcp_timeout_close", 2 },
	/* and a half-closed one must outlast the gaps between probes of a full window. */
	{ CONNTRACK "tcp_timeout_fin_wait", 300 },
	{ CONNTRACK "tcp_timeout_close_wait", 300 },
	{ CONNTRACK "tcp_be_liberal", 1 },
};

static int link_index;

static int bring_up(int fd)
{
	struct ifinfomsg header = { .ifi_index = link_index,
				    .ifi_flags = IFF_UP,
				    .ifi_change = IFF_UP };
	struct request r;

	request_init(&r, RTM_SETLINK, 0, &header, sizeof(header));
	request_put(&r, IFLA_IFNAME, NAME, sizeof(NAME));
	return netlink_ask(fd, &r, NULL, NULL);
}

static int add_address(int fd, const char *text)
{
	struct request r;
	struct ip ip;

	ip_parse_prefixed(text, &ip);

	struct ifaddrmsg header = { .ifa_family = ip.family,
				    .ifa_prefixlen = ip.prefix,
				    .ifa_flags = IFA_F_NODAD,
				    .ifa_index = link_index };

	request_init(&r, RTM_NEWADDR, NLM_F_CREATE, &header, sizeof(header));
	request_put(&r, IFA_LOCAL, ip.bytes, ip_size(&ip));
	return netlink_ask(fd, &r, NULL, NULL);
}

static int add_default_route(int fd, const char *gateway)
{
	struct request r;
	struct ip via;

	ip_parse(gateway, &via);

	struct rtmsg header = { .rtm_family = via.family,
				.rtm_table = RT_TABLE_MAIN,
				.rtm_protocol = RTPROT_BOOT,
				.rtm_type = RTN_UNICAST };

	request_init(&r, RTM_NEWROUTE, NLM_F_CREATE, &header, sizeof(header));
	request_put(&r, RTA_GATEWAY, via.bytes, ip_size(&via));
	REQUEST_PUT(&r, RTA_OIF, uint32_t, link_index);
	return netlink_ask(fd, &r, NULL, NULL);
}

static int name_resolver(struct error *err)
{
	/* A disk that has been used has ours, or what its owner put there. */
	if (boot_record_found())
		return 0;
	/* An image may have a link here, to a file that its own resolver would have made. */
	remove(RESOLV_CONF);

	int r = file_write(AT_FDCWD, RESOLV_CONF, span_text("nameserver " GATEWAY4 "\n"), 0644);

	return r < 0 ? fail(err, r, "write " RESOLV_CONF ": %s", strerror(-r)) : 0;
}

/* A large guest keeps the kernel's own choice, since containers' connections are tracked too. */
static int widen_tracking(struct error *err)
{
	char now[16];
	int r = file_read_line(AT_FDCWD, CONNTRACK "max", now, sizeof(now));

	if (r == 0 && strtol(now, NULL, 10) < TRACKED_MIN)
		r = file_set(AT_FDCWD, CONNTRACK "max", "%d", TRACKED_MIN);
	return r < 0 ? fail(err, r, "set " CONNTRACK "max: %s", strerror(-r)) : 0;
}

int interface_set_up(struct error *err)
{
	cleanup_close int fd = netlink_open(NETLINK_ROUTE, 0);
	int r;

	for (size_t i = 0; i < ARRAY_LEN(settings); i++)
		if ((r = file_set(AT_FDCWD, settings[i].path, "%d", settings[i].value)) < 0)
			return fail(err, r, "set %s: %s", settings[i].path, strerror(-r));
	link_index = (int)if_nametoindex(DUMMY);
	if ((r = fd) < 0 || (r = bring_up(fd)) < 0 || (r = add_address(fd, ADDRESS4)) < 0 ||
	    (r = add_address(fd, ADDRESS6)) < 0 || (r = add_default_route(fd, GATEWAY4)) < 0 ||
	    (r = add_default_route(fd, GATEWAY6)) < 0)
		return fail(err, r, "set up " NAME ": %s", strerror(-r));
	return widen_tracking(err) ?: name_resolver(err) ?: link_index;
}

int interface_make_unique(const uint8_t machine_id[16], struct error *err)
{
	if (link_index == 0)
		return 0;

	cleanup_close int fd = netlink_open(NETLINK_ROUTE, 0);
	struct ifinfomsg header = { .ifi_index = link_index };
	uint8_t mac[MAC_BYTES] = { 0x02 }; /* one host's, and locally administered */
	struct request change;

	memcpy(mac + 1, machine_id, sizeof(mac) - 1);
	request_init(&change, RTM_SETLINK, 0, &header, sizeof(header));
	request_put(&change, IFLA_ADDRESS, mac, sizeof(mac));

	int r = fd < 0 ? fd : netlink_ask(fd, &change, NULL, NULL);

	return r < 0 ? fail(err, r, "set the address of " NAME ": %s", strerror(-r)) : 0;
}
