/* A client's part of SOCKS5 (RFC 1928), with a user and a password (RFC 1929). It does no I/O. */
#pragma once

#include "lib/egress/grant.h"
#include "supervisor/egress/side.h"

enum socks_step {
	SOCKS_START,
	SOCKS_GREETED,
	SOCKS_LOGGING_IN,
	SOCKS_CONNECTING,
	SOCKS_THROUGH
};

/*
 * Takes the proxy's replies from side->in, and puts what follows them in side->out. Returns 0 once
 * the proxy has connected to the target's address, with only the server's bytes left in side->in;
 * -EAGAIN; -EHOSTUNREACH if the proxy could not or would not; or another negative errno.
 */
int socks_advance(enum socks_step *step, const struct egress_proxy *proxy,
		  const struct target *target, struct side *side, struct error *why);
