/* Which headers pass between a client and a server in a sandbox. No I/O. */
#pragma once

#include "supervisor/gateway/conn/http.h"

/* In a request or a reply. Each header is compared with all these bytes of Connection. */
#define PROXY_HEADERS_MAX 256
#define PROXY_CONNECTION_MAX 512
/* Stands for the port in a sandbox's mask for Host. */
#define PORT_MARK "${PORT}"

/*
 * Appends, as whole lines, the headers that are neither about one connection or its framing, nor
 * kiln's own, nor named in "also_not", which ends with NULL. Returns 0, -E2BIG past either limit
 * above, or an error of buf_put().
 */
int proxy_put_headers(struct buf *out, struct span headers, const char *const *also_not);
/* Appends the two lines that offer or accept an upgrade. */
int proxy_put_upgrade(struct buf *out, const char *protocol);

/* The protocols that the request offers to change to, or NULL. */
const char *proxy_offer(const struct http_request *request);

/*
 * Appends the head that the server gets. The path stands in for the request's. Unless host_mask is
 * empty it becomes the Host, with the port for each "${PORT}". Returns as proxy_put_headers().
 */
int proxy_put_request(struct buf *out, const struct http_request *request, struct span path,
		      uint16_t port, const char *host_mask);
