/* The tunnel's clients. Each is a stranger until it has shown a key or a token that works. */
#pragma once

#include "cli/tunnel/credential.h"
#include "cli/tunnel/judge.h"

/* Both are borrowed, and may change. With no config in the credential there is no TLS. */
void clients_open(const struct rules *rules, const struct tunnel_credential *server,
		  bool log_requests);
/* Takes the socket. */
void clients_accept(int fd, const char *address);
/* Takes no more requests, and calls done when those in progress have ended. */
void clients_drain(void (*done)(void));
