/* Messages to and from the kernel on a netlink socket. */
#pragma once

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include "lib/cursor.h"

/* Ours are a header and a few short attributes, so one that overflows is a bug. */
struct request {
	size_t len;
	uint8_t bytes[512];
};

void request_init(struct request *r, uint16_t type, uint16_t flags, const void *header, size_t len);
void request_put(struct request *r, uint16_t type, const void *data, size_t len);
/* What is put until request_close() goes inside this attribute. */
size_t request_open(struct request *r, uint16_t type);
void request_close(struct request *r, size_t opened);

#define REQUEST_PUT(r, type, ctype, value) request_put(r, type, &(ctype){ value }, sizeof(ctype))

/* Returns a socket that blocks, or -errno. */
int netlink_open(int protocol, uint32_t groups);

typedef void netlink_each_fn(struct span body, void *context);

/*
 * Sends the request, and calls each (unless NULL) with the body of every message of the answer. Returns
 * 0 or -errno: -EAGAIN if things changed in the middle. For one thread at a time.
 */
int netlink_ask(int fd, const struct request *r, netlink_each_fn *each, void *context);

/* Takes a packet's next message. Returns 0 or -EBADMSG. */
int netlink_next(struct cursor *packet, struct nlmsghdr *header, struct span *body);
/* Copies out a message's fixed header, and gives the attributes after it. */
int netlink_split(struct span body, void *header, size_t len, struct span *attributes);
/* Empty if there is none of that type. */
struct span attribute(struct span attributes, uint16_t type);
/* 0 if there is none. */
uint32_t attribute_number(struct span attributes, uint16_t type);
