/* The first byte picks the size of the pieces; the rest is a run's results. */
#include "tests/gateway/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct run_request request = { .max_output_bytes = KIB };
	static const struct agent_msg exited = { .type = AGENT_EXIT };
	static const struct agent_msg file = { .type = AGENT_FILE, .file.path = RUN_RESULTS_PATH };
	cleanup_buf struct buf agent = BUF_INIT(MIB);

	if (size < 1 || agent_put(&agent, &exited) < 0 || agent_put(&agent, &file) < 0 ||
	    agent_put_data(&agent, AGENT_DATA, span_of(data + 1, size - 1)) < 0 ||
	    agent_put_mark(&agent, AGENT_END) < 0 || agent_put_mark(&agent, AGENT_DONE) < 0)
		return 0;
	check_run_reply(buf_span(&agent), 1 + data[0], &request);
	return 0;
}
