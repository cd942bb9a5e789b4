/* The node's sockets, by struct ip. */
#pragma once

#include <sys/socket.h>

#include "lib/ip.h"

/*
 * Starts to connect a socket that does not block, and returns it or a negative errno. The kernel
 * holds about receive_bytes for it; with 0, that is left to be set once it has connected.
 */
int address_connect(const struct ip *ip, uint16_t port, int type, int receive_bytes);

/* Whether it is one of the node's, as the kernel has it now. In doubt, it is. */
bool address_is_own(const struct ip *ip);

static inline int socket_set(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value));
}
