/*
 * The memory of connections. Egress's cgroup also counts what the kernel holds for its sockets, and
 * would have it killed. So each connection is booked at the most that its sockets can hold, starts
 * with narrow ones, and has them widened out of a common reserve while it moves much.
 */
#pragma once

#include "lib/list.h"
#include "supervisor/egress/loop.h"

/* Of the cgroup's 48. The rest is for the program, the CAs and look-ups. */
#define ROOM_TOTAL_BYTES (40 * MIB)
#define ROOM_RESERVE_BYTES (8 * MIB)
#define ROOM_WIDTH_MIN (32 * KIB)
#define ROOM_WIDTH_MAX (2 * MIB)

enum way {
	WAY_UP,
	WAY_DOWN,
	WAYS
};

struct room {
	struct list node;
	const struct watch *guest, *server;
	size_t width[WAYS]; /* 0 unless it is booked */
	size_t moved[WAYS]; /* at this width */
	size_t heap_bytes;
	uint64_t moved_ms;
};

/* Books a connection. Returns 0, or -EACCES with the limit named. */
int room_init(struct room *r, const struct watch *guest, const struct watch *server,
	      struct error *why);
/* Also for one that is all zeros. */
void room_done(struct room *r);

/* For address_connect(). */
int room_receive_bytes(const struct room *r);
/* Sizes both sockets, once they are there. Returns 0 or a negative errno. */
int room_fit(const struct room *r);

/* How much to read at a time. */
size_t room_piece(const struct room *r, enum way way);
/* Tells of bytes that have been passed on. */
void room_moved(struct room *r, enum way way, size_t len);

/* Whether empty buffers should be freed at once. */
bool room_is_scarce(void);
/* Books what its buffers take now. Returns 0, or -EACCES if they have grown past the limit. */
int room_set_heap(struct room *r, size_t bytes, struct error *why);
