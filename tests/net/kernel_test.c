#include <net/if_arp.h>

#include "init/net/kernel.h"
#include "init/net/netlink.h"
#include "tests/support/test.h"

static struct kernel kernel;

static struct span body_of(const struct request *r)
{
	return span_of(r->bytes + NLMSG_HDRLEN, r->len - NLMSG_HDRLEN);
}

static struct request vlan_message(uint16_t hardware)
{
	struct ifinfomsg header = { .ifi_type = hardware, .ifi_index = 9 };
	struct request r;

	request_init(&r, RTM_NEWLINK, 0, &header, sizeof(header));
	request_put(&r, IFLA_IFNAME, "ab", 3);
	request_put(&r, IFLA_ADDRESS, "\2\0\0\0\0\7", MAC_BYTES);

	size_t info = request_open(&r, IFLA_LINKINFO | NLA_F_NESTED);

	request_put(&r, IFLA_INFO_KIND, "vlan", 5);

	size_t data = request_open(&r, IFLA_INFO_DATA);

	REQUEST_PUT(&r, IFLA_VLAN_ID, uint16_t, 4000);
	request_close(&r, data);
	request_close(&r, info);
	REQUEST_PUT(&r, IFLA_LINK, uint32_t, 3);
	return r;
}

static struct request route_message(uint8_t origin)
{
	struct rtmsg header = { .rtm_family = AF_INET, .rtm_protocol = origin };
	struct request r;

	request_init(&r, RTM_NEWROUTE, 0, &header, sizeof(header));
	request_put(&r, RTA_GATEWAY, "\12\0\0\1", 4);
	return r;
}

static void nested_attributes_are_found_past_padding(void **state)
{
	struct request vlan = vlan_message(ARPHRD_ETHER), loopback = vlan_message(ARPHRD_LOOPBACK);
	const struct link *link = kernel.links;

	(void)state;
	kernel_add_link(body_of(&loopback), &kernel);
	kernel_add_link(body_of(&vlan), &kernel);
	assert_int_equal(kernel.link_count, 1);
	assert_string_equal(link->name, "ab");
	assert_string_equal(mac_text(link->own_mac).text, "02:00:00:00:00:07");
	assert_true(link->kind == INTERFACE_VLAN && link->vlan_id == 4000 && link->vlan_link == 3);
}

static void only_our_routes_are_kept_and_no_more_than_fit(void **state)
{
	struct request ours = route_message(RTPROT_DHCP), advertised = route_message(RTPROT_RA);

	(void)state;
	kernel_add_route(body_of(&advertised), &kernel);
	assert_int_equal(kernel.route_count, 0);
	for (int i = 0; i <= KERNEL_ROUTES_MAX; i++)
		kernel_add_route(body_of(&ours), &kernel);
	assert_int_equal(kernel.route_count, KERNEL_ROUTES_MAX);
	assert_string_equal(ip_text_prefixed(&kernel.routes[0].ip.to).text, "0.0.0.0/0");
	assert_string_equal(ip_text_prefixed(&kernel.routes[0].ip.via).text, "10.0.0.1/32");
}

static void damaged_message_is_never_read_past_its_end(void **state)
{
	(void)state;
	for (int round = 0; round < 5000; round++) {
		struct request r = vlan_message(ARPHRD_ETHER);
		size_t len = 1 + random_below(body_of(&r).len);
		cleanup_free uint8_t *copy = malloc(len);

		assert_non_null(copy);
		memcpy(copy, body_of(&r).data, len);
		copy[random_below(len)] = random_below(256);
		kernel.link_count = 0;
		kernel_add_link(span_of(copy, len), &kernel);
		assert_true(len >= sizeof(struct ifinfomsg) || kernel.link_count == 0);
		assert_int_equal(kernel.links[0].name[INTERFACE_NAME_SIZE - 1], 0);
	}
}

static void links_past_the_limit_are_left_out(void **state)
{
	struct request vlan = vlan_message(ARPHRD_ETHER);

	(void)state;
	kernel.link_count = 0;
	for (int i = 1; i <= 257; i++) {
		kernel_add_link(body_of(&vlan), &kernel);
		assert_int_equal(kernel.link_count, MIN(i, 256));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nested_attributes_are_found_past_padding),
		cmocka_unit_test(only_our_routes_are_kept_and_no_more_than_fit),
		cmocka_unit_test(damaged_message_is_never_read_past_its_end),
		cmocka_unit_test(links_past_the_limit_are_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
