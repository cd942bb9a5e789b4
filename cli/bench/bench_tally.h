/* What `kiln bench` has measured, and its statistics. No I/O happens here. */
#pragma once

#include <stdint.h>

#include "lib/error.h"
#include "lib/text/json_bytes.h"

#define BENCH_SAMPLES_MAX 1000
#define BENCH_PARALLEL_MAX 64
#define BENCH_FILE_MIB 4
/* The file and the burst are in the first round, and then in one of so many. */
#define BENCH_HEAVY_EVERY 5
#define BENCH_SUSTAINED_S 3
#define BENCH_SUSTAINED_RUNS_MAX 1000

enum bench_series {
	BENCH_CONNECT,
	BENCH_REQUEST,
	BENCH_EXEC,
	BENCH_RUN_WARM,
	BENCH_RUN_RESTORE,
	BENCH_RUN_BOOT,
	BENCH_CREATE_EXEC,
	BENCH_BURST_EACH,
	BENCH_BURST_ALL,
	BENCH_UPLOAD,
	BENCH_DOWNLOAD,
	BENCH_SERIES
};

/* What is tried, and so can miss. A run that misses has no `start` to be grouped by. */
enum bench_step {
	STEP_RUN,
	STEP_CREATE_EXEC,
	STEP_EXEC,
	STEP_UPLOAD,
	STEP_DOWNLOAD,
	STEP_BURST,
	STEP_SUSTAINED,
	BENCH_STEPS
};

struct bench_samples {
	/* Sorted. The bursts' runs are the most. */
	uint64_t us[BENCH_SAMPLES_MAX / BENCH_HEAVY_EVERY * BENCH_PARALLEL_MAX];
	size_t count;
};

struct bench_misses {
	unsigned count;
	struct error first;
};

/* It starts as all zeros, and is too large for a stack. */
struct bench_tally {
	struct bench_samples series[BENCH_SERIES];
	struct bench_misses failed[BENCH_STEPS], refused[BENCH_STEPS];
	unsigned late_refills;
	struct {
		unsigned runs, warm_before;
		uint64_t us;
	} sustained;
};

void bench_add(struct bench_samples *samples, uint64_t us);
void bench_miss(struct bench_misses *misses, const struct error *why);

/* By nearest rank. There must be a sample, and percent is 1 to 100. */
uint64_t bench_percentile(const struct bench_samples *samples, unsigned percent);

/* The figures, as `kiln bench --json` gives them; NULL if memory runs out. */
json_t *bench_report(const struct bench_tally *tally);
