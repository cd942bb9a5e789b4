/* One request to a server that the configuration names. */
#pragma once

#include "lib/aws/endpoint.h"
#include "lib/aws/role_msg.h"
#include "lib/http_ask.h"
#include "lib/tls/tls.h"

#define CALL_ANSWER_MAX (64 * KIB)

/* Returns a socket that does not block, for the caller, or a negative errno. */
int call_connect(const struct aws_endpoint *endpoint, uint64_t deadline_ms, struct error *err);
int call_shake_hands(struct tls *t, int fd, uint64_t deadline_ms, struct error *err);

/*
 * Looks the host up, and sends the whole request, which is text, to the first of its addresses that
 * answers. config is for an endpoint with TLS.
 */
int call(const struct aws_endpoint *endpoint, struct tls_config *config, const char *text,
	 uint64_t deadline_ms, struct answer *answer, struct error *err);
