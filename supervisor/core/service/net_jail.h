/* The jail of kiln-net, the one service that may change the node's network and clock. */
#pragma once

#include "lib/util.h"
#include "supervisor/core/jail/jail.h"

/* Holds resolv.conf, which kiln-net writes, and its time client and kiln-sts read. */
#define NET_ETC_DIR "/run/net"
#define NET_MEMORY_BYTES (64 * MIB)
/* Two DHCP clients for each interface and one time client, each with its hook. */
#define NET_TASKS 160

void net_describe(struct jail *jail);
