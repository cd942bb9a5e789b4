/* Each input as each of a template's scripts, beside two that are sound. */
#include <assert.h>

#include "lib/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct agent_msg exec = { AGENT_EXEC, .exec.argv = span_of("a", 2) };
	cleanup_buf struct buf setup = BUF_INIT(SCRIPT_MAX), command = BUF_INIT(SCRIPT_MAX);
	struct error err;

	assert(agent_put(&setup, &(struct agent_msg){ .type = AGENT_SETUP }) == 0);
	assert(agent_put(&command, &exec) == 0 && agent_put_mark(&command, AGENT_END) == 0);
	for (int i = 0; i < 3; i++) {
		struct sandbox_spec spec = { .setup = buf_span(&setup),
					     .rehearse = buf_span(&command) };
		struct span *parts[] = { &spec.setup, &spec.prepare, &spec.rehearse };

		*parts[i] = span_of(data, size);

		int r = scripts_check(&spec, &err);

		assert(r == -EINVAL || (r == 0 && script_services_ms(spec.rehearse) == 0));
	}
	assert(script_services_ms(span_of(data, size)) <= SERVICES_WAIT_MAX_MS);
	return 0;
}
