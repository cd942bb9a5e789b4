/* A TCP port of this machine. */
#pragma once

#include "cli/tunnel/task.h"
#include "lib/error.h"
#include "lib/ip.h"

struct listener;

/* Takes the socket, which does not block. address is the peer's. */
typedef void accept_fn(struct listener *listener, int fd, const char *address);

struct listener {
	struct ip ip;  /* none for both 127.0.0.1 and ::1, since "localhost" can mean either */
	uint16_t port; /* 0 for any, until it is open */
	accept_fn *accept;
	size_t count;
	int fds[2];
	uv_poll_t polls[2];
	struct task pause;
};

/* PORT, localhost:PORT, IPV4:PORT or [IPV6]:PORT. Returns 0 or -EINVAL. */
int listener_parse(struct listener *listener, const char *text);
/* 0 to 65535, in decimal digits. Returns 0 or -EINVAL. */
int listener_parse_port(const char *text, size_t len, uint16_t *port);
bool listener_is_local(const struct listener *listener);

/* It must not move afterwards. */
int listener_open(struct listener *listener, accept_fn *accept, struct error *err);
void listener_close(struct listener *listener);

struct listener_text {
	char text[sizeof(struct ip_text) + sizeof("[]:65535")];
};

/* ADDRESS:PORT, as in a URL. */
struct listener_text listener_text(const struct listener *listener);
