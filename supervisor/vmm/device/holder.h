/*
 * The vmm's end of a Unix stream socket, whose other end a stream's holder has. Nothing here blocks,
 * whatever the descriptor's flags, and a socket that fails has just lost its holder.
 */
#pragma once

#include <sys/epoll.h>

#include "lib/buf.h"
#include "supervisor/vmm/device/iov.h"

#define HOLDER_EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

struct holder {
	int fd;
	bool readable; /* it may have bytes for us */
	bool ending;   /* it will add none to those */
	bool ended;    /* and we have had them all */
	bool full;     /* it takes nothing until the next event */
	bool deaf;     /* it will never take more */
};

/* Notes what epoll reported, of HOLDER_EVENTS. */
void holder_note(struct holder *h, uint32_t events);

/* Each returns how many bytes it moved. Writing consumes them. */
size_t holder_read(struct holder *h, const struct iov *room);
size_t holder_write(struct holder *h, struct iov *data);
/* Writes and drops what the socket takes, or drops all if the holder is deaf. */
void holder_flush(struct holder *h, struct buf *out);

/* Sets ended if nothing is left to read, without needing room to read into. */
void holder_look_for_end(struct holder *h);
/* Drops its input. Closing a socket with any unread would show as an error at the other end. */
void holder_stop_reading(struct holder *h);
void holder_stop_writing(struct holder *h);

/* The kernel holds about this much that the holder has not read, and charges it to our cgroup. */
void holder_set_buffer(struct holder *h, uint32_t bytes);
/* Whether it holds none. If it does, an event follows once it does not. */
bool holder_has_read_all(const struct holder *h);
