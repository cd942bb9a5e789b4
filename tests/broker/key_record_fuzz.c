/* The input is a key's record, as a client may send it. */
#include <assert.h>

#include "supervisor/broker/access/key_copies.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf written = BUF_INIT(KEY_RECORD_MAX);
	struct key key = { .id = "" }, again = { .id = "" };

	if (wire_decode(key_fields, &key, span_of(data, size)) < 0)
		return 0;
	assert(key_copy_write(&key, &written) == 0);
	assert(wire_decode(key_fields, &again, buf_span(&written)) == 0);
	assert(span_equal(again.policy, key.policy) && span_equal(again.steps, key.steps));
	for (size_t i = 0; i < PLAN_STEPS_MAX; i++)
		assert(!again.approved[i]);
	return 0;
}
