/* The latest bytes of a stream, each known by its offset. It grows as it fills, and then wraps. */
#pragma once

#include "lib/cursor.h"
#include "lib/util.h"

#define RING_FIRST_BYTES (4 * KIB)

struct ring {
	uint8_t *data;
	size_t size;
	size_t max_size;
	uint64_t end; /* how many bytes it has ever been given */
};

/* Returns 0 or -ENOMEM. All zero is a ring that only ring_done() may be called on. */
int ring_init(struct ring *r, size_t max_size);
void ring_done(struct ring *r);

/* Whether all rings together hold over half of their share of memory. Past all of it, none grows. */
bool rings_crowded(void);

/* The offset of the oldest byte that it holds. */
uint64_t ring_start(const struct ring *r);
/* How much it can take and still hold the byte at that offset, which it must hold or be next. */
size_t ring_room(const struct ring *r, uint64_t kept);
/* One read of at most len bytes, 1 or more, which must fit. Returns the count or a negative errno. */
ssize_t ring_read(struct ring *r, int fd, size_t len);
/* The bytes from that offset on, as far as they lie together. They last until the next read. */
struct span ring_piece(const struct ring *r, uint64_t offset);
