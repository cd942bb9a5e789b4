/* The report goes into public bug reports, so it holds no name, address, key or tenant. */
#include "cli/command.h"
#include "cli/node/selftest.h"
#include "cli/node/system_text.h"
#include "cli/pki/pki_dir.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/version.h"

#define BAKE_WAIT_S 600

static const json_t *find_template(const json_t *node)
{
	const json_t *templates = json_object_get(node, "templates");

	for (size_t i = 0; i < json_array_size(templates); i++) {
		if (strcmp(json_text(json_array_get(templates, i), "name"), SELFTEST_TEMPLATE) == 0)
			return json_array_get(templates, i);
	}
	return NULL;
}

/* Leaves the node's last answer in *node, and its clock in the test. */
static int await_bake(const struct endpoint *endpoint, json_t **node, struct selftest *test,
		      struct error *err)
{
	uint64_t end_ms = monotonic_ms() + BAKE_WAIT_S * 1000ULL;
	int r;

	do {
		json_decref(*node);
		*node = NULL;
		test->node_clock.asked_us = (int64_t)monotonic_us();
		r = api_get(endpoint, "/v1/node", API_WAIT_MS, node, err);
		test->node_clock.answered_us = (int64_t)monotonic_us();
	} while (r == 0 && strcmp(json_text(find_template(*node), "state"), "baking") == 0 &&
		 api_pause(end_ms));
	test->node_clock.theirs_us = 1000 * (int64_t)MIN(json_count(*node, "time_ms"), 1ULL << 52);
	return r;
}

static struct verdict judge_bake(const json_t *template, uint64_t took_ms)
{
	struct verdict verdict = { .name = "save" };
	const char *state = json_text(template, "state");
	unsigned long long cpus = json_count(template, "cpus");

	verdict.passed = strcmp(state, "ready") == 0 && cpus >= 2 && cpus <= SELFTEST_CPUS_MAX;
	if (verdict.passed)
		fail(&verdict.figures, 0, "booted and saved a guest of %llu vCPUs in %.1f s", cpus,
		     (double)took_ms / 1000);
	else if (strcmp(state, "baking") == 0)
		fail(&verdict.figures, 0, "not done after %d s", BAKE_WAIT_S);
	else if (strcmp(state, "failed") == 0)
		fail(&verdict.figures, 0, "%s", json_text(template, "error"));
	else
		fail(&verdict.figures, 0, "the node has no guest of 2 to %d vCPUs to test",
		     SELFTEST_CPUS_MAX);
	return verdict;
}

static void show_machine(const json_t *node)
{
	const json_t *machine = json_object_get(node, "machine");
	json_t *weaknesses = json_object_get(machine, "vulnerabilities");

	show("kiln node selftest");
	show("Version:  node %s, command " KILN_VERSION, json_text(node, "version"));
	show("CPU:      %s", json_text(machine, "cpu"));
	show("Machine:  %llu CPUs, %llu MiB, %s", json_count(machine, "cpus"),
	     json_count(machine, "memory_bytes") / MIB, system_smt_text(machine));
	show("Kernel:   %s", json_text(machine, "kernel"));
	show("Vulnerabilities:");
	for (void *at = json_object_iter(weaknesses); at;
	     at = json_object_iter_next(weaknesses, at))
		show("  %-27s %s", json_object_iter_key(at),
		     json_string_value(json_object_iter_value(at)) ?: "");
	putchar('\n');
}

/* Returns 1 for a failure. */
static int show_verdict(const struct verdict *verdict)
{
	show("%s  %-15s %s", verdict->passed ? "PASS" : "FAIL", verdict->name,
	     verdict->figures.text);
	return !verdict->passed;
}

/* Returns the number of failures. */
static int show_clones(const struct selftest *test)
{
	struct verdict verdicts[SELFTEST_CHECKS];
	int failures = 0;

	for (size_t i = 0; i < ARRAY_LEN(test->clones); i++) {
		struct verdict run = { i == 0 ? "first clone" : "second clone", false,
				       test->clones[i].problem };

		if (run.figures.text[0])
			failures += show_verdict(&run);
	}
	selftest_judge(test, verdicts);
	for (size_t i = 0; i < SELFTEST_CHECKS; i++)
		failures += show_verdict(&verdicts[i]);
	return failures;
}

static int node_selftest(int argc, char **argv, struct error *err)
{
	cleanup_selftest struct selftest test = SELFTEST_INIT;
	cleanup_json json_t *nothing = json_object();
	cleanup_json json_t *node = NULL;
	cleanup_answer struct answer answer = {};
	struct endpoint endpoint;
	const char *dir = NULL;

	while (option_next(argc, argv))
		dir = optarg;

	uint64_t began_ms = monotonic_ms();
	int r = endpoint_find(&endpoint, dir, err);

	r = r	  ?:
		    api_call(&endpoint, "POST", "/v1/node/selftest", nothing, API_WAIT_MS, &answer,
			     err);
	if (r < 0)
		return r;
	say("the node is booting and saving a guest");
	r = await_bake(&endpoint, &node, &test, err);
	if (r < 0)
		return r;

	struct verdict bake = judge_bake(find_template(node), monotonic_ms() - began_ms);

	if (bake.passed) {
		say("restoring it twice");
		test.cpus = json_count(find_template(node), "cpus");
		selftest_observe(&test, &endpoint);
	}
	show_machine(node);

	int failures = show_verdict(&bake) ?: show_clones(&test);

	putchar('\n');
	if (failures == 0) {
		show("Result: PASS");
		return 0;
	}
	show("Result: FAIL (%d)", failures);
	say("this report is fit for a bug report; `kiln node support-bundle` collects more");
	return EXIT_FAILURE;
}

const struct command command_node_selftest = {
	.name = "node selftest",
	.summary = "test save, restore, timers and several vCPUs on the node's own CPU",
	.help = "[--dir D]\n\n" PKI_DIR_HELP "\n"
		"Prints a report that names no address or secret, and exits with 1 if a check fails.\n"
		"Running sandboxes are left alone.\n"
		"\n  kiln node selftest\n" ENDPOINT_HELP,
	.options = (const struct option[]){ PKI_DIR_OPTION, OPTIONS_END },
	.run = node_selftest,
};
