/*
 * A sandbox's streams: their places and ports, whose turn it is, and the memory that they share.
 *
 * A window that holds bytes cannot be taken back. So a stream starts with the least, and one that
 * moves is widened by a part of what is spare, which it keeps until it ends or rests empty.
 *
 * Calls have places of their own, and a spare of their own, so neither kind can starve the other.
 */
#pragma once

#include "lib/egress/relay_msg.h"
#include "lib/sandbox.h"
#include "supervisor/vmm/device/stream.h"

#define STREAMS_FIRST_PORT 49152
#define STREAMS_FIRST_CALL (1 + SANDBOX_STREAMS_MAX) /* a place */
#define STREAMS_PLACES (STREAMS_FIRST_CALL + RELAY_STREAMS_MAX)
#define STREAMS_SPARE_BYTES (2 * MIB)
#define CALLS_SPARE_BYTES (512 * KIB)
/* In an event's data.u64, the bit that marks a stream's socket. The low half is then its port. */
#define STREAMS_EVENT (1ULL << 32)
/* If nothing moves between two sweeps, a stream without a holder is reset, and a wide one narrowed. */
#define STREAMS_SWEEP_MS 5000
/* With this many resets unread, the guest is not heard. */
#define STREAMS_RESETS_MAX 64

struct reset {
	uint32_t host_port;
	uint32_t guest_port;
	uint32_t received; /* of its stream, if it had one */
};

/* What outlasts a save, besides the first stream's credit. */
struct streams_state {
	uint32_t first_port;
	uint32_t uses; /* of the place that has had the most */
	uint32_t reset_count;
	struct reset resets[STREAMS_RESETS_MAX + STREAMS_PLACES - 1]; /* the first is still live */
};

struct streams {
	struct stream first; /* in place 0 */
	struct stream *places[STREAMS_PLACES];
	uint32_t uses[STREAMS_PLACES];
	uint64_t opened;
	uint32_t spare_bytes, calls_spare_bytes;
	bool wants_sweep;
	uint64_t sweep_ms; /* when the next is due */
	struct list line;  /* of those with a packet for the guest */

	/* Each live stream can add one, and none comes to life while STREAMS_RESETS_MAX wait. */
	struct reset resets[STREAMS_RESETS_MAX + STREAMS_PLACES];
	uint32_t reset_count;
};

void streams_init(struct streams *all);
void streams_done(struct streams *all);

/* NULL if no stream has that port now. */
struct stream *streams_find(struct streams *all, uint32_t port);
/* The live one that a packet between those ports is for, or NULL. */
struct stream *streams_between(struct streams *all, uint32_t host_port, uint32_t guest_port);

/*
 * Takes *fd for a new stream, and gives its port. If there is no place, the oldest stream that has
 * lost its holder gives up its own. Returns 0, or -EMFILE or -ENOMEM with *fd left alone.
 */
int streams_open(struct streams *all, int *fd, uint32_t *port);
/* A new call, to be joined to a socket. NULL if there is no place or memory for it. */
struct stream *streams_accept(struct streams *all, uint32_t guest_port);
/* Tells a stream what epoll reported of its socket. One that has gone is no matter. */
void streams_note(struct streams *all, uint32_t port, uint32_t events);

/* Sweeps if it is time. Returns the milliseconds until it should be called again, or -1. */
int streams_sweep(struct streams *all, uint64_t now_ms);

/* Due after anything is done to a stream. It may free it. */
void streams_settle(struct streams *all, struct stream *s);
/* Closes and frees it at once. */
void streams_drop(struct streams *all, struct stream *s);
void streams_queue_reset(struct streams *all, struct reset reset);

/* Drops the first stream, if it has not gone yet. */
void streams_drop_first(struct streams *all);
/* The same, and makes another, on a new port, whose host end is its buffers. */
void streams_renew_first(struct streams *all);

/* Changes nothing. The first stream is open; the state has a reset for all else that the guest has. */
void streams_save(const struct streams *all, struct streams_state *state);
/* Into fresh streams. Returns 0 or -EBADMSG. */
int streams_restore(struct streams *all, const struct streams_state *state);
