/* Where the guest's servers listen, as the kernel's tables of TCP sockets say. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Whether this line of /proc/net/tcp or tcp6 is of a socket that listens on the port, and where. */
bool listener_in_line(const char *line, uint16_t port, union socket_address *out);

/* The first such socket in either table. */
bool listener_find(uint16_t port, union socket_address *out);
