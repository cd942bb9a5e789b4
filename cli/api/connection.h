/* A TLS connection to a node. Errors name the cause and the cure. */
#pragma once

#include "cli/api/endpoint.h"
#include "lib/tls/tls.h"

struct connection {
	const struct endpoint *endpoint;
	int fd; /* does not block */
	struct tls_config *config;
	struct tls *tls;
	time_t not_before, not_after; /* of our certificate */
	bool send_failed;
};

#define CONNECTION_INIT ((struct connection){ .fd = -1 })

/* Blocks until the handshake is done. -EKEYREJECTED means that a certificate is at fault. */
int connection_open(struct connection *c, const struct endpoint *endpoint, uint64_t end_ms,
		    struct error *err);
/* Resets it, unless orderly. It can then be opened again. */
void connection_close(struct connection *c, bool orderly);

/* What to poll its descriptor for. */
short connection_events(const struct connection *c);

/* Words a failure that came before any answer. err holds what the session said, if anything. */
int connection_explain(const struct connection *c, int code, struct error *err);
