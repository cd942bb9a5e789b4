/* Requests to the kernel's routing socket (rtnetlink), one at a time. Each returns 0 or -errno. */
#pragma once

#include "lib/linux/netlink.h"

/* Opens the socket for requests. */
int netlink_init(void);
/* Returns a socket that becomes readable when a link or an address changes. */
int netlink_watch(void);
void netlink_drain(int watch);

int netlink_change(const struct request *r);
int netlink_dump(const struct request *r, netlink_each_fn *each, void *context);
