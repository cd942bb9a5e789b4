/* The bytes are what a sandbox says before it exits. */
#include <assert.h>

#include "supervisor/build/guest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct journal journal = { .fd = -1 };
	cleanup_json json_t *answer = NULL;
	struct error err = { "" };
	struct guest g;
	struct span bytes;
	uint64_t left = 0;

	guest_init(&g, &journal);
	agent_put_data(&g.in, AGENT_STDOUT, span_of(data, MIN(size, AGENT_STRINGS_MAX)));
	agent_put(&g.in, &(struct agent_msg){ .type = AGENT_EXIT });

	int r = size % 2 ? guest_answer(&g, &answer, &err) : guest_layer(&g, &left, &err);

	while (r == 0 && left > 0 && (r = guest_read(&g, left, &bytes, &err)) == 0) {
		assert(bytes.len > 0 && bytes.len <= left);
		left -= bytes.len;
	}
	assert(r == 0 || r == -EIO || r == -EPIPE || r == -EPROTO);
	guest_stop(&g);
	return 0;
}
