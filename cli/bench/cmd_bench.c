#include <signal.h>

#include "cli/argument.h"
#include "cli/bench/bench.h"
#include "cli/command.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"
#include "lib/util.h"

#define SAMPLES_DEFAULT 10
#define PARALLEL_DEFAULT 4

enum {
	OPTION_SAMPLES = 256,
	OPTION_PARALLEL
};

static double figure(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static void print_series(const json_t *report)
{
	json_t *all = json_object_get(report, "series");
	const json_t *ratios = json_object_get(report, "ratios");

	show("%-12s %7s %10s %10s  %s", "SERIES", "SAMPLES", "P50 MS", "P99 MS", "AT P50");
	for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
		const char *name = json_object_iter_key(at);
		const json_t *series = json_object_iter_value(at);

		printf("%-12s %7llu %10.2f %10.2f", name, json_count(series, "samples"),
		       figure(series, "p50_ms"), figure(series, "p99_ms"));
		if (json_object_get(series, "mib_per_second"))
			printf("  %.1f MiB/s", figure(series, "mib_per_second"));
		for (size_t i = 0; i < json_array_size(ratios); i++) {
			const json_t *ratio = json_array_get(ratios, i);

			if (strcmp(json_text(ratio, "of"), name) == 0)
				printf("  %.2f x %s", figure(ratio, "p50"), json_text(ratio, "to"));
		}
		putchar('\n');
	}
}

static void print_report(const json_t *report)
{
	const json_t *sustained = json_object_get(report, "sustained");
	const json_t *misses = json_object_get(report, "misses");

	print_series(report);
	putchar('\n');
	if (json_is_object(sustained))
		show("Sustained: %.1f sandboxes a second (%llu in %.1f s; %llu were warm beforehand)",
		     figure(sustained, "per_second"), json_count(sustained, "runs"),
		     figure(sustained, "seconds"), json_count(sustained, "warm_before"));
	if (json_count(report, "late_refills"))
		show("Late refills: %llu; the pool was not full again within %d s",
		     json_count(report, "late_refills"), BENCH_REFILL_S);
	for (size_t i = 0; i < json_array_size(misses); i++) {
		const json_t *miss = json_array_get(misses, i);

		show("Not counted: %s, %llu %s: %s", json_text(miss, "step"),
		     json_count(miss, "count"), json_text(miss, "kind"), json_text(miss, "first"));
	}
	show("Percentiles are by nearest rank: with under 100 samples, p99 is the slowest.");
	show("`kiln bench --help` says what each series times.");
}

static int report_on(const struct bench *bench, bool as_json, struct error *err)
{
	cleanup_json json_t *figures = bench_report(&bench->tally);
	cleanup_json json_t *report =
		json_pack("{s:s,s:s,s:s,s:O,s:i,s:i}", "node", json_text(bench->node, "name"),
			  "version", json_text(bench->node, "version"), "template", bench->template,
			  "argv", bench->argv, "samples", (int)bench->samples, "parallel",
			  (int)bench->parallel);

	if (json_object_update(report, figures) < 0)
		return fail(err, -ENOMEM, "out of memory");
	if (as_json)
		show_json(report, false);
	else
		print_report(report);
	return json_array_size(json_object_get(report, "misses")) > 0 ? EXIT_FAILURE : 0;
}

static void announce(const struct bench *bench)
{
	uint32_t bursts = (bench->samples + BENCH_HEAVY_EVERY - 1) / BENCH_HEAVY_EVERY;

	say("measuring %s with the template %s", bench->endpoint.url, bench->template);
	say("the load: %u sandboxes one at a time, %u in bursts of %u, and %u MiB of files each "
	    "way; then %u at a time for %d s",
	    2 * bench->samples, bursts * bench->parallel, bench->parallel, bursts * BENCH_FILE_MIB,
	    bench->parallel, BENCH_SUSTAINED_S);
}

static int measure(struct bench *bench, struct error *err)
{
	int r = endpoint_find(&bench->endpoint, NULL, err) ?: bench_prepare(bench, err);

	if (r < 0)
		return r;
	announce(bench);
	r = interrupt_catch(err);
	if (r < 0)
		return r;
	r = bench_measure(bench, err);
	interrupt_release();
	if (interrupt_signal())
		raise(interrupt_signal());
	return r;
}

static int bench_command(int argc, char **argv, struct error *err)
{
	static struct bench bench;
	bool as_json = false;

	bench.samples = SAMPLES_DEFAULT;
	bench.parallel = PARALLEL_DEFAULT;
	for (int option; (option = option_next(argc, argv));) {
		if (option == 't')
			bench.template = optarg;
		else if (option == OPTION_SAMPLES)
			bench.samples = option_number("--samples", 1, BENCH_SAMPLES_MAX);
		else if (option == OPTION_PARALLEL)
			bench.parallel = option_number("--parallel", 1, BENCH_PARALLEL_MAX);
		else
			as_json = true;
	}
	bench.argv = optind == argc ? json_pack("[s]", "true") : json_array();

	int lost = !bench.argv;

	for (int i = optind; i < argc; i++)
		lost |= json_array_append_new(bench.argv, argument_text(argv[i]));

	int r = lost ? fail(err, -ENOMEM, "out of memory") : measure(&bench, err);

	r = r ?: report_on(&bench, as_json, err);
	bench_done(&bench);
	return r;
}

const struct command command_bench = {
	.name = "bench",
	.summary = "measure how soon a node answers",
	.help = "[OPTION]... [-- COMMAND [ARGUMENT]...]\n\n"
		"  -t, --template T  what the sandboxes are made from (default: the node's)\n"
		"  --samples N       rounds, each with one sample of a series (default: 10)\n"
		"  --parallel N      runs at once, in a burst and when sustained (default: 4)\n"
		"  --json            print the figures as one JSON object\n\n"
		"COMMAND is `true` unless you give one. Each time is from the request to its result:\n\n"
		"  connect           a new mTLS connection, and a bare request on it\n"
		"  request           a bare request on an open connection: the network's floor\n"
		"  exec              COMMAND in a sandbox that is already running: the limit\n"
		"  run_warm, run_restore, run_boot\n"
		"                    COMMAND in a fresh sandbox, by how that was started\n"
		"  create_exec       a create, and then COMMAND in that sandbox\n"
		"  burst_each        each of --parallel runs that start at once\n"
		"  burst_all         all of them\n"
		"  upload, download  a file of 4 MiB\n\n"
		"What fails or is refused is reported and not timed, and the exit status is then 1.\n"
		"\n  kiln bench -t tiny -- true\n" ENDPOINT_HELP,
	.short_options = "t:",
	.options =
		(const struct option[]){
			{ "template", required_argument, NULL, 't' },
			{ "samples", required_argument, NULL, OPTION_SAMPLES },
			{ "parallel", required_argument, NULL, OPTION_PARALLEL },
			JSON_OPTION,
			OPTIONS_END,
		},
	.takes_words = true,
	.run = bench_command,
};
