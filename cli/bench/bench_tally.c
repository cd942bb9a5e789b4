#include "cli/bench/bench_tally.h"

#include <assert.h>

#include "lib/util.h"

static const char *const series_names[BENCH_SERIES] = {
	[BENCH_CONNECT] = "connect",
	[BENCH_REQUEST] = "request",
	[BENCH_EXEC] = "exec",
	[BENCH_RUN_WARM] = "run_warm",
	[BENCH_RUN_RESTORE] = "run_restore",
	[BENCH_RUN_BOOT] = "run_boot",
	[BENCH_CREATE_EXEC] = "create_exec",
	[BENCH_BURST_EACH] = "burst_each",
	[BENCH_BURST_ALL] = "burst_all",
	[BENCH_UPLOAD] = "upload",
	[BENCH_DOWNLOAD] = "download",
};

static const char *const step_names[BENCH_STEPS] = {
	[STEP_RUN] = "run",
	[STEP_CREATE_EXEC] = "create_exec",
	[STEP_EXEC] = "exec",
	[STEP_UPLOAD] = "upload",
	[STEP_DOWNLOAD] = "download",
	[STEP_BURST] = "burst",
	[STEP_SUSTAINED] = "sustained",
};

static const struct {
	enum bench_series of, to;
} ratios[] = {
	{ BENCH_CONNECT, BENCH_REQUEST }, { BENCH_EXEC, BENCH_REQUEST },
	{ BENCH_RUN_WARM, BENCH_EXEC },	  { BENCH_RUN_RESTORE, BENCH_EXEC },
	{ BENCH_RUN_BOOT, BENCH_EXEC },	  { BENCH_CREATE_EXEC, BENCH_EXEC },
	{ BENCH_BURST_EACH, BENCH_EXEC },
};

void bench_add(struct bench_samples *samples, uint64_t us)
{
	size_t at = samples->count++;

	assert(at < ARRAY_LEN(samples->us));
	/* Figures are divided by it. */
	us = MAX(us, 1);
	for (; at > 0 && samples->us[at - 1] > us; at--)
		samples->us[at] = samples->us[at - 1];
	samples->us[at] = us;
}

void bench_miss(struct bench_misses *misses, const struct error *why)
{
	if (misses->count++ == 0)
		misses->first = *why;
}

uint64_t bench_percentile(const struct bench_samples *samples, unsigned percent)
{
	return samples->us[(samples->count * percent + 99) / 100 - 1];
}

static double median_us(const struct bench_samples *samples)
{
	return (double)bench_percentile(samples, 50);
}

static json_t *describe_series(const struct bench_tally *tally, enum bench_series which)
{
	const struct bench_samples *samples = &tally->series[which];
	bool is_file = which == BENCH_UPLOAD || which == BENCH_DOWNLOAD;

	return json_pack("{s:i,s:f,s:f,s:o*}", "samples", (int)samples->count, "p50_ms",
			 median_us(samples) / 1e3, "p99_ms",
			 (double)bench_percentile(samples, 99) / 1e3, "mib_per_second",
			 is_file ? json_real(BENCH_FILE_MIB * 1e6 / median_us(samples)) : NULL);
}

static json_t *describe_sustained(const struct bench_tally *tally)
{
	double seconds = (double)MAX(tally->sustained.us, 1) / 1e6;

	if (tally->sustained.runs == 0)
		return json_null();
	return json_pack("{s:f,s:i,s:f,s:i}", "per_second", tally->sustained.runs / seconds, "runs",
			 (int)tally->sustained.runs, "seconds", seconds, "warm_before",
			 (int)tally->sustained.warm_before);
}

static int add_misses(json_t *list, const char *kind, const struct bench_misses *misses)
{
	int lost = 0;

	for (size_t i = 0; i < BENCH_STEPS; i++) {
		if (misses[i].count == 0)
			continue;
		lost |= json_array_append_new(
			list, json_pack("{s:s,s:s,s:i,s:o}", "step", step_names[i], "kind", kind,
					"count", (int)misses[i].count, "first",
					json_from_lossy(span_text(misses[i].first.text))));
	}
	return lost;
}

json_t *bench_report(const struct bench_tally *tally)
{
	cleanup_json json_t *report = json_pack("{s:{},s:[],s:o,s:i,s:[]}", "series", "ratios",
						"sustained", describe_sustained(tally),
						"late_refills", (int)tally->late_refills, "misses");
	int lost = add_misses(json_object_get(report, "misses"), "failed", tally->failed);

	lost |= add_misses(json_object_get(report, "misses"), "refused", tally->refused);
	for (enum bench_series i = 0; i < BENCH_SERIES; i++) {
		if (tally->series[i].count > 0)
			lost |= json_object_set_new(json_object_get(report, "series"),
						    series_names[i], describe_series(tally, i));
	}
	for (size_t i = 0; i < ARRAY_LEN(ratios); i++) {
		const struct bench_samples *of = &tally->series[ratios[i].of],
					   *to = &tally->series[ratios[i].to];

		if (of->count == 0 || to->count == 0)
			continue;
		lost |= json_array_append_new(json_object_get(report, "ratios"),
					      json_pack("{s:s,s:s,s:f}", "of",
							series_names[ratios[i].of], "to",
							series_names[ratios[i].to], "p50",
							median_us(of) / median_us(to)));
	}
	return lost ? NULL : json_incref(report);
}
