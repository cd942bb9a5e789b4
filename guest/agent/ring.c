#include "guest/agent/ring.h"

#include <sys/sysinfo.h>
#include <sys/uio.h>

#define GROWTH 4
#define SHARE_OF_MEMORY 16

static size_t all_bytes;

static size_t share_bytes(void)
{
	static size_t share;
	struct sysinfo machine;

	if (share == 0 && sysinfo(&machine) == 0)
		share = machine.totalram * machine.mem_unit / SHARE_OF_MEMORY;
	return share;
}

bool rings_crowded(void)
{
	return all_bytes > share_bytes() / 2;
}

static int resize(struct ring *r, size_t size)
{
	uint8_t *data = realloc(r->data, size);

	if (!data)
		return -ENOMEM;
	all_bytes += size - r->size;
	r->data = data;
	r->size = size;
	return 0;
}

int ring_init(struct ring *r, size_t max_size)
{
	*r = (struct ring){ .max_size = max_size };
	return resize(r, RING_FIRST_BYTES);
}

void ring_done(struct ring *r)
{
	all_bytes -= r->size;
	free(r->data);
	*r = (struct ring){ 0 };
}

uint64_t ring_start(const struct ring *r)
{
	return r->end - MIN(r->end, r->size);
}

size_t ring_room(const struct ring *r, uint64_t kept)
{
	return r->size - (r->end - kept);
}

ssize_t ring_read(struct ring *r, int fd, size_t len)
{
	size_t at = r->end % r->size, first = MIN(len, r->size - at);
	struct iovec parts[] = { { r->data + at, first }, { r->data, len - first } };
	/* Once it has wrapped it can no longer grow, so the first lap ends exactly. */
	ssize_t n = readv(fd, parts, r->end < r->size ? 1 : 2);

	if (n <= 0)
		return n < 0 ? -errno : 0;
	r->end += n;

	size_t larger = MIN(r->size * GROWTH, r->max_size);

	if (r->end == r->size && larger > r->size && all_bytes - r->size + larger <= share_bytes())
		resize(r, larger);
	return n;
}

struct span ring_piece(const struct ring *r, uint64_t offset)
{
	size_t at = offset % r->size;

	return span_of(r->data + at, MIN(r->end - offset, r->size - at));
}
