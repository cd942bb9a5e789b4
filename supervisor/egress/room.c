#include "supervisor/egress/room.h"

#include <netinet/tcp.h>

#include "supervisor/egress/address.h"
#include "supervisor/egress/egress.h"
#include "supervisor/egress/side.h"

#define SCARCE_BYTES (28 * MIB)
/* The kernel's objects for two sockets, and ours. */
#define FIXED_BYTES (8 * KIB)
#define GUEST_SOCKET_MAX (256 * KIB)
#define GROWTH 4
#define REST_MS 1000

static struct list rooms = { &rooms, &rooms };
static size_t booked_bytes, widened_bytes;
static uint64_t reclaimed_ms;

static size_t piece_at(size_t width)
{
	return MIN(width / 4, SIDE_BACKLOG_BYTES);
}

static size_t guest_socket_at(size_t width)
{
	return MIN(width / 2, GUEST_SOCKET_MAX);
}

/* A socket that is not quite full takes one more packet. */
static size_t cost(enum way way, size_t width)
{
	if (width == 0)
		return 0;
	return way == WAY_UP ? width / 2 + piece_at(width) : width + guest_socket_at(width) * 3 / 2;
}

static size_t total_bytes(void)
{
	return booked_bytes + egress.order_bytes.capacity;
}

bool room_is_scarce(void)
{
	return total_bytes() > SCARCE_BYTES;
}

static void set_width(struct room *r, enum way way, size_t width)
{
	size_t old = r->width[way];

	booked_bytes += cost(way, width) - cost(way, old);
	widened_bytes += cost(way, MAX(width, ROOM_WIDTH_MIN)) -
			 cost(way, MAX(old, ROOM_WIDTH_MIN));
	r->width[way] = width;
	r->moved[way] = 0;
}

int room_fit(const struct room *r)
{
	int up = (int)r->width[WAY_UP], down = (int)r->width[WAY_DOWN];
	int server = r->server->fd;

	/* The kernel doubles the first three. TCP's window does not follow its buffer by itself. */
	if (socket_set(r->guest->fd, SOL_SOCKET, SO_SNDBUF, (int)guest_socket_at(down) / 2) < 0 ||
	    socket_set(server, SOL_SOCKET, SO_SNDBUF, up / 4) < 0 ||
	    socket_set(server, SOL_SOCKET, SO_RCVBUF, down / 2) < 0 ||
	    (socket_set(server, IPPROTO_TCP, TCP_WINDOW_CLAMP, down) < 0 && errno != EOPNOTSUPP))
		return -errno;
	return 0;
}

/* Narrows those that are at rest with nothing on its way. */
static void reclaim(void)
{
	uint64_t now_ms = loop_now_ms();

	if (now_ms < reclaimed_ms + REST_MS / 4)
		return;
	reclaimed_ms = now_ms;
	list_for_each(struct room, r, &rooms) {
		if (MAX(r->width[WAY_UP], r->width[WAY_DOWN]) == ROOM_WIDTH_MIN ||
		    now_ms < r->moved_ms + REST_MS || r->server->fd < 0 || r->guest->fd < 0 ||
		    r->server->readable || watch_held_bytes(r->server) > 0 ||
		    watch_held_bytes(r->guest) > 0)
			continue;
		set_width(r, WAY_UP, ROOM_WIDTH_MIN);
		set_width(r, WAY_DOWN, ROOM_WIDTH_MIN);
		room_fit(r);
	}
}

/* Nobody gets more than a share of what is left, so that there is some for the next. */
static bool widen(struct room *r, enum way way, size_t shares)
{
	size_t width = r->width[way] * GROWTH, added = cost(way, width) - cost(way, r->width[way]);

	if (added * shares > ROOM_RESERVE_BYTES - widened_bytes || room_is_scarce()) {
		reclaim();
		return false;
	}
	set_width(r, way, width);
	return true;
}

static int refuse(struct error *why)
{
	return fail(why, -EACCES,
		    "the sandbox's connections hold all of the %llu MiB that it has for them; "
		    "close some, or read what waits in them",
		    ROOM_TOTAL_BYTES / MIB);
}

int room_init(struct room *r, const struct watch *guest, const struct watch *server,
	      struct error *why)
{
	size_t least = FIXED_BYTES + cost(WAY_UP, ROOM_WIDTH_MIN) + cost(WAY_DOWN, ROOM_WIDTH_MIN);

	if (total_bytes() + least > ROOM_TOTAL_BYTES)
		return refuse(why);
	*r = (struct room){ .guest = guest, .server = server, .moved_ms = loop_now_ms() };
	list_append(&rooms, &r->node);
	booked_bytes += FIXED_BYTES;
	set_width(r, WAY_UP, ROOM_WIDTH_MIN);
	set_width(r, WAY_DOWN, ROOM_WIDTH_MIN);
	widen(r, WAY_DOWN, 24);
	return 0;
}

void room_done(struct room *r)
{
	if (r->width[WAY_UP] == 0)
		return;
	set_width(r, WAY_UP, 0);
	set_width(r, WAY_DOWN, 0);
	booked_bytes -= FIXED_BYTES + r->heap_bytes;
	list_remove(&r->node);
}

/*
 * A SYN offers 64 KiB unless the buffer is set before it, and then no later window can be scaled past
 * that. So only one that starts narrow is set early.
 */
int room_receive_bytes(const struct room *r)
{
	return r->width[WAY_DOWN] == ROOM_WIDTH_MIN ? ROOM_WIDTH_MIN : 0;
}

size_t room_piece(const struct room *r, enum way way)
{
	return piece_at(room_is_scarce() ? ROOM_WIDTH_MIN : r->width[way]);
}

void room_moved(struct room *r, enum way way, size_t len)
{
	r->moved_ms = loop_now_ms();
	r->moved[way] += len;
	/* More than the sockets could have swallowed with nobody reading. */
	if (r->moved[way] <= r->width[way] || r->width[way] >= ROOM_WIDTH_MAX || r->server->fd < 0)
		return;
	r->moved[way] = 0;
	if (widen(r, way, 3))
		room_fit(r);
}

int room_set_heap(struct room *r, size_t bytes, struct error *why)
{
	bool grew = bytes > r->heap_bytes;

	booked_bytes += bytes - r->heap_bytes;
	r->heap_bytes = bytes;
	return grew && total_bytes() > ROOM_TOTAL_BYTES ? refuse(why) : 0;
}
