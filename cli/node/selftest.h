/* What `kiln node selftest` observes in two clones of one snapshot, and what it makes of that. */
#pragma once

#include "cli/api/api.h"

#define SELFTEST_CPUS_MAX 16
#define SELFTEST_OUTPUT_MAX (64 * KIB)
#define SELFTEST_SHORT_US 100000
#define SELFTEST_SHORT_COUNT 5
#define SELFTEST_LONG_US 3000000
/* Each vCPU hashes the numbers from its own to this one. */
#define SELFTEST_LAST_NUMBER 20000
#define SELFTEST_CHECKS 9

/* Another clock was read between these two times of our monotonic one. Load only widens the gap. */
struct reading {
	int64_t asked_us, answered_us;
	int64_t theirs_us;
};

struct selftest_clone {
	struct buf output; /* lines of a word or two and their values */
	bool restored;	   /* else it was booted, or never started */
	struct reading clock[2];
	size_t readings;
	struct error problem; /* why the run did not end well; empty if it did */
};

struct selftest {
	uint32_t cpus;
	struct reading node_clock;
	/* The first takes every test. The second, by when the snapshot is old, takes the quick ones. */
	struct selftest_clone clones[2];
};

#define SELFTEST_CLONE_INIT { .output = BUF_INIT(SELFTEST_OUTPUT_MAX) }
#define SELFTEST_INIT ((struct selftest){ .clones = { SELFTEST_CLONE_INIT, SELFTEST_CLONE_INIT } })
#define cleanup_selftest __attribute__((cleanup(selftest_done)))

static inline void selftest_done(struct selftest *test)
{
	for (size_t i = 0; i < ARRAY_LEN(test->clones); i++)
		buf_done(&test->clones[i].output);
}

/* Runs both clones. A failure is left in the clone's problem, whose words name no address. */
void selftest_observe(struct selftest *test, const struct endpoint *endpoint);

struct verdict {
	const char *name;
	bool passed;
	struct error figures;
};

/* No I/O. The guests' output is not trusted. */
void selftest_judge(const struct selftest *test, struct verdict verdicts[SELFTEST_CHECKS]);
