#include "supervisor/vmm/device/reserve.h"

#include <sys/vfs.h>

#include "lib/storage/item.h"

/* Other guests write too, so one takes at most this part of what is spare on trust. */
#define SHARES 8

static uint64_t spare_bytes(int fd)
{
	struct statfs st;

	/* A file system in memory may have no size. */
	if (fstatfs(fd, &st) < 0 || st.f_blocks == 0)
		return UINT64_MAX;

	uint64_t free_bytes = (uint64_t)st.f_bavail * st.f_bsize;

	return free_bytes - MIN(free_bytes, STATE_RESERVE_BYTES);
}

bool reserve_allows(struct reserve *r, int fd, uint64_t bytes)
{
	if (bytes > r->allowed_bytes) {
		uint64_t spare = spare_bytes(fd);

		/* btrfs counts a write only when it commits, which can be half a minute later. */
		if (r->unsynced_bytes > spare / SHARES) {
			syncfs(fd);
			r->unsynced_bytes = 0;
			spare = spare_bytes(fd);
		}
		r->allowed_bytes = MIN(spare, MAX(bytes, RESERVE_LOOK_BYTES));
		if (bytes > r->allowed_bytes)
			return false;
	}
	r->allowed_bytes -= bytes;
	r->unsynced_bytes += bytes;
	return true;
}
