#include "init/settings/selftest.h"

#include <stdio.h>

#include "lib/msg/agent_msg.h"

#define SOURCE "tiny"
#define CPUS_MIN 2
#define CPUS_MAX 4
#define MEMORY_BYTES (96 * MIB)

/* Before the snapshot: random bytes in memory and on the disk, and their digests. */
static const char remember[] = "sh\0-ec\0"
			       "head -c 1048576 /dev/urandom >/dev/shm/selftest\n"
			       "head -c 1048576 /dev/urandom >/selftest\n"
			       "sha256sum /dev/shm/selftest /selftest >/selftest.sums\n"
			       "sync";

void selftest_plan(struct plan *plan, const struct catalog *catalog, uint32_t cpus)
{
	static struct buf prepare = { .max = SCRIPT_MAX };
	const struct agent_msg exec = { .type = AGENT_EXEC,
					.exec.argv = span_of(remember, sizeof(remember)) };
	const struct stored_template *source = NULL;
	struct template_plan *t = &plan->selftest;

	*t = (struct template_plan){ .name = SELFTEST_TEMPLATE,
				     .source = SOURCE,
				     .snapshot = true };
	for (size_t i = 0; i < catalog->count; i++)
		if (strcmp(catalog->templates[i].name, SOURCE) == 0)
			source = &catalog->templates[i];
	if (!source || source->problem.text[0]) {
		snprintf(t->problem, sizeof(t->problem),
			 "the self-test needs the template " SOURCE
			 ", which is missing or damaged");
		return;
	}
	buf_drop(&prepare, prepare.len);
	memcpy(t->root_id, source->root_id, sizeof(t->root_id));
	t->spec = (struct sandbox_spec){
		.cpus = MAX(MIN(cpus, CPUS_MAX), CPUS_MIN),
		.memory_bytes = MEMORY_BYTES,
		.disk_bytes = SANDBOX_DISK_MIN,
		.setup = buf_span(&source->file.setup),
		.rehearse = buf_span(&source->file.rehearse),
	};
	if (slot_cost_bytes(&t->spec) > plan->pool_bytes)
		snprintf(t->problem, sizeof(t->problem),
			 "the self-test needs a pool of %lluM; raise pool.memory",
			 ALIGN_UP(slot_cost_bytes(&t->spec), MIB) / MIB);
	else if (agent_put(&prepare, &exec) < 0 || agent_put_mark(&prepare, AGENT_END) < 0)
		snprintf(t->problem, sizeof(t->problem), "there is no memory for the self-test");
	t->spec.prepare = buf_span(&prepare);
}
