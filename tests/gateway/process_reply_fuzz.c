/* The first byte picks the size of the pieces, and whether the command has started. */
#include "tests/gateway/process_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf agent = TEST_BUF;

	if (size < 1)
		return 0;
	if (data[0] & 1)
		process_msg_put(&agent, &(struct process_msg){ PROCESS_STARTED, .started.pid = 7 });
	buf_put(&agent, data + 1, size - 1);
	check_process_reply(buf_span(&agent), 1 + data[0] / 2);
	return 0;
}
