#include "init/net/netlink.h"

#include <sys/socket.h>

#include "lib/util.h"

#define NOTICES_PER_TURN 1024

static int requests = -1;

int netlink_init(void)
{
	requests = netlink_open(NETLINK_ROUTE, 0);
	return MIN(requests, 0);
}

int netlink_watch(void)
{
	return netlink_open(NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
						   RTMGRP_IPV6_IFINFO);
}

void netlink_drain(int watch)
{
	char byte;

	for (int i = 0; i < NOTICES_PER_TURN; i++)
		if (recv(watch, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
			return;
}

int netlink_dump(const struct request *r, netlink_each_fn *each, void *context)
{
	return netlink_ask(requests, r, each, context);
}

int netlink_change(const struct request *r)
{
	return netlink_dump(r, NULL, NULL);
}
