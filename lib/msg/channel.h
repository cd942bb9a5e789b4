/*
 * Typed messages between the node's processes: one to a packet on a Unix SOCK_SEQPACKET socket,
 * with the descriptors that go with it. Nothing here blocks, and the sender is not trusted.
 */
#pragma once

#include "lib/msg/wire.h"

#define CHANNEL_MESSAGE_MAX (64 * 1024)
#define CHANNEL_FDS_MAX 4

struct channel_fds {
	int fd[CHANNEL_FDS_MAX];
	size_t count;
};

/* Closes those that were not taken with take_fd(). */
void channel_fds_done(struct channel_fds *fds);
#define cleanup_fds __attribute__((cleanup(channel_fds_done)))

/* Makes a channel, close-on-exec. Returns 0 or a negative errno. */
int channel_pair(int ends[2]);

/*
 * Sends the message, and copies of fds unless that is NULL. Returns 0, -EAGAIN if the peer is far
 * behind, -EPIPE if it is gone, or another negative errno.
 */
int channel_send(int channel, wire_fn *fields, const void *message, const struct channel_fds *fds);

/*
 * Receives one message. Spans in it last until the next call. The caller owns the descriptors in
 * fds, and checks their count; with fds NULL a message that brings any is bad. Returns 0, -EAGAIN
 * if none waits, -EPIPE if the peer is gone, or -EBADMSG or -EMSGSIZE with no descriptor kept.
 */
int channel_receive(int channel, wire_fn *fields, void *message, struct channel_fds *fds);
/* The same for one of several threads: spans in the message borrow room. */
int channel_receive_in(uint8_t room[CHANNEL_MESSAGE_MAX], int channel, wire_fn *fields,
		       void *message, struct channel_fds *fds);
/* Wipes all that has been received, and so ends its spans. */
void channel_wipe(void);

/* Whether a descriptor that a peer has sent is a Unix stream socket. It calls getsockopt(). */
bool fd_is_unix_stream(int fd);
