/* DNS over UDP and TCP, for whichever server a program thinks that it is asking. */
#pragma once

#include "guest/agent/net/loop.h"

/* Questions over UDP that wait for egress. More get SERVFAIL. */
#define DNS_WAITING_MAX 1024
#define DNS_BACKLOG_BYTES (512 * KIB)
/* One more closes the one that has been silent longest. */
#define DNS_STREAMS_MAX 128

watch_fn dns_serve_datagrams;
/* Takes a TCP connection. */
void dns_serve_stream(int fd);
