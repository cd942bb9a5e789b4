#include "supervisor/core/pool/cache.h"

#include <stdio.h>

#include "lib/log.h"
#include "lib/msg/store.h"
#include "supervisor/core/core.h"

/* Between two trims. It lets the free space be measured anew, and the depot finish a removal. */
#define GAP_MS 3000
#define COPIES_KEPT_MS 600000

static struct job job;
static bool due = true, known_empty;
static uint64_t not_before_ms, copies_ms = NEVER;
/* The depot's, which waits for the next trim or for the one that runs. */
static int next_waiter = -1, waiter = -1;
static uint64_t coming_bytes;

void cache_trim_soon(void)
{
	due = true;
	not_before_ms = MAX(not_before_ms, monotonic_ms() + GAP_MS);
}

void cache_drop_copies_later(void)
{
	copies_ms = MIN(copies_ms, monotonic_ms() + COPIES_KEPT_MS);
}

void cache_make_room(uint64_t bytes, int *done)
{
	if (bytes > core.state.bytes || (known_empty && !due) || !core.pool.plan ||
	    core.pool.closing)
		return;
	close_fd(&next_waiter);
	next_waiter = take_fd(done);
	coming_bytes = bytes;
	due = true;
	not_before_ms = 0;
}

static void on_trimmed(struct job *ended, struct buf *output, const struct error *err)
{
	(void)ended;
	close_fd(&waiter);
	/* After a failure, only another change brings another try. */
	known_empty = !output || output->len == 0;
	if (next_waiter < 0)
		not_before_ms = MAX(not_before_ms, monotonic_ms() + GAP_MS);
	if (!output)
		log_line("unused bakes stay on the state disk: %s", err->text);
}

static bool is_over(uint64_t bake)
{
	return enlisted_bake_is_over(&core.pool.enlisted, bake);
}

static int clear_scratch(struct jail *jail, struct error *err)
{
	(void)jail;
	(void)err;
	files_clear_scratch(is_over);
	files_drop_copies();
	return 0;
}

static void trim(uint64_t shortfall_bytes)
{
	char bytes[24];
	const char *argv[4 + ENLISTED_MAX + 1] = { STORE_PROGRAM, "cache-trim",
						   core.pool.templates.guest_id, bytes };
	struct jail jail = store_jail(argv);
	size_t argc = 4;

	snprintf(bytes, sizeof(bytes), "%llu", (unsigned long long)shortfall_bytes);
	for_each_enlisted(t, &core.pool.enlisted) if (t->files.key[0]) argv[argc++] = t->files.key;
	jail.open_files = clear_scratch;
	job.output_max = ERROR_SIZE;
	job.done = on_trimmed;
	due = false;
	waiter = take_fd(&next_waiter);
	coming_bytes = 0;
	job_start(&job, &jail);
}

uint64_t cache_tend(uint64_t now_ms)
{
	uint64_t shortfall_bytes = store_shortfall_bytes(&core.state, coming_bytes);

	due |= core.pool.enlisted.bake_ended;
	core.pool.enlisted.bake_ended = false;
	if (now_ms >= copies_ms) {
		due = true;
		copies_ms = NEVER;
	}
	/* The boot comes first, unless its own bakes may need the room. */
	if (!core.pool.plan || core.pool.closing || core.pool.templates.keeps_bakes ||
	    job_running(&job) || (shortfall_bytes > 0 ? !due && known_empty : !due || !core.ready))
		return copies_ms;
	if (now_ms < not_before_ms)
		return not_before_ms;
	trim(shortfall_bytes);
	return NEVER;
}
