/*
 * One vsock connection, joined to a holder's socket: its handshake, its credit and its ends. It
 * leads to the agent, or it is a call: one that the guest has made, for egress to hold. It knows nothing
 * of queues or of other streams, and trusts no packet.
 */
#pragma once

#include <linux/virtio_vsock.h>

#include "lib/list.h"
#include "lib/msg/wire.h"
#include "supervisor/vmm/device/holder.h"

/* A window bounds what is on its way in each direction: held by us, or unread in the guest. */
#define STREAM_WINDOW_MIN (8 * KIB)
#define STREAM_WINDOW_MAX (256 * KIB)
/* A guest can make many calls and fill them all. But what is on its way to it costs us nothing. */
#define CALL_WINDOW_MIN (4 * KIB)
#define CALL_WINDOW_TO_GUEST_MIN (64 * KIB)

enum stream_phase {
	STREAM_IDLE, /* until the agent knocks */
	STREAM_REQUEST_DUE,
	STREAM_REQUESTED,
	STREAM_CALLED, /* until it takes the guest's request */
	STREAM_RESPONSE_DUE,
	STREAM_OPEN,
	STREAM_CLOSED, /* towards the guest; the holder may have more to read */
};

/*
 * The guest may have sent a whole window before it hears of a narrower one. So that goes out in a
 * request for credit, and holds only from the answer on, which follows all such packets.
 */
enum stream_narrowing {
	NARROWING_NONE,
	NARROWING_DUE,
	NARROWING_ASKED,
	NARROWING_ANSWERED,
};

/* Byte counts, which wrap. */
struct stream_credit {
	uint32_t sent;
	uint32_t guest_consumed;
	uint32_t guest_window;
	uint32_t received;
	uint32_t consumed_told; /* what the guest last heard that we had consumed */
};

struct stream {
	struct list node; /* in the device's line, while it has a packet for the guest */
	uint32_t port;	  /* names it among us; the host's too, unless it is a call */
	uint32_t host_port, guest_port;
	uint64_t serial; /* a later stream has a higher one */
	enum stream_phase phase;
	bool idle; /* it has lost its holder, and sent the guest nothing since the last sweep */
	bool reset_due; /* we closed it, and the guest has to be told */

	struct stream_credit credit;
	bool credit_asked;
	uint32_t window, window_min, window_to_guest_min;
	bool cramped;	     /* the window has been full */
	uint32_t widened_at; /* bytes consumed by then, at both ends together */
	uint32_t swept_at;   /* likewise */
	enum stream_narrowing narrowing;

	/* VIRTIO_VSOCK_SHUTDOWN_* bits: what the guest has said, and what it knows of us. */
	uint32_t guest_shutdown;
	uint32_t host_shutdown;

	struct buf to_guest; /* goes ahead of what the socket brings */
	struct buf from_guest;
	/* Its fd is owned. While that is -1, the buffers are the host's end. */
	struct holder holder;
};

void stream_init(struct stream *s, uint32_t port, uint32_t window);
void stream_done(struct stream *s);
/* Takes fd. */
void stream_join(struct stream *s, int fd);
/* The guest knows of it, and it is not closed. */
bool stream_is_live(const struct stream *s);
void stream_close(struct stream *s);

/* A packet from the guest, for a live stream. */
void stream_take(struct stream *s, const struct virtio_vsock_hdr *h, struct iov *data);
/* Does all that can be done at the socket, short of reading data. Due after any other call. */
void stream_settle(struct stream *s);
/* It is closed, and neither we nor the kernel hold any of its bytes. */
bool stream_finished(const struct stream *s);

/* How many bytes the guest should be sent now, if there are that many. */
uint32_t stream_data_due(const struct stream *s);
/* Fills room, which is no larger than that, or a part of it. Returns the count. */
size_t stream_give_data(struct stream *s, struct iov *room);
/* The op of the packet without data that the guest should be sent, or INVALID. */
uint16_t stream_control_due(const struct stream *s);
/* Fills in the stream's part of a header that has its op, and takes the packet as sent. */
void stream_stamp(struct stream *s, struct virtio_vsock_hdr *h);

/* If the window holds back a stream that moves, adds at most offer to it. Returns what it added. */
uint32_t stream_widen(struct stream *s, uint32_t offer);
/* For a widened stream: if nothing has moved since the last call, it starts to narrow. */
void stream_sweep(struct stream *s);
/* Ends a narrowing that the guest has answered. Returns what it took from the window. */
uint32_t stream_narrow(struct stream *s);

void stream_credit_fields(struct wire *w, struct stream_credit *credit);
