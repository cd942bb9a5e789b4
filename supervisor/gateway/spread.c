#include "supervisor/gateway/spread.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/msg/core_msg.h"

/* For each gateway, one more than its connections; 0 if it has never run. */
static _Atomic uint32_t *tally, *own;
static uint32_t count;

_Static_assert(GATEWAYS_MAX * sizeof(*tally) <= GATEWAY_TALLY_BYTES, "the tally has room for all");

int spread_init(int tally_fd, struct error *err)
{
	cleanup_close int fd = tally_fd;
	void *page = mmap(NULL, GATEWAY_TALLY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED)
		return fail(err, -errno, "map the gateways' tally: %m");
	tally = page;
	return 0;
}

void spread_join(uint32_t index)
{
	own = tally ? &tally[index] : NULL;
	spread_note(count);
}

void spread_note(uint32_t connections)
{
	count = connections;
	if (own)
		*own = count + 1;
}

bool spread_should_yield(void)
{
	for (size_t i = 0; own && i < GATEWAYS_MAX; i++) {
		uint32_t other = tally[i];

		if (other > 0 && other <= count)
			return true;
	}
	return false;
}
