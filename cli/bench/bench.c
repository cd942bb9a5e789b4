#include "cli/bench/bench.h"

#include "cli/api/route.h"
#include "cli/template/template_option.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"
#include "lib/tls/pki_parse.h"

#define LABEL_NAME "kiln-bench"
#define FILE_ROUTE "/files?path=kiln-bench.dat"
/* What ends a sandbox if we are killed, or cut off from the node. */
#define LIFE_MIN 10
#define REFILL_POLL_MS 50

static int ask(struct bench *bench, const char *method, const char *path, struct error *err)
{
	return api_ask(&bench->lanes->api, method, path, NULL, API_WAIT_MS, err);
}

static const json_t *answer(const struct bench *bench)
{
	return bench->lanes->api.reply.document;
}

static const json_t *find_template(const json_t *node, const char *name)
{
	const json_t *templates = json_object_get(node, "templates");

	for (size_t i = 0; i < json_array_size(templates); i++) {
		if (strcmp(json_text(json_array_get(templates, i), "name"), name) == 0)
			return json_array_get(templates, i);
	}
	return NULL;
}

/* A node counts the slots of all users' templates together. */
static const json_t *slots_of(const json_t *node, const char *name)
{
	return json_object_get(find_template(node, name), "slots") ?:
		       json_object_get(node, "from_user_templates");
}

static int set_warm_goal(struct bench *bench, struct error *err)
{
	const json_t *template = find_template(bench->node, bench->template);
	struct reference reference;

	if (template && strcmp(json_text(template, "state"), "ready") != 0)
		return fail(err, -ENOENT, "the template \"%s\" is not ready; see `kiln status`",
			    bench->template);
	bench->warm_goal = json_count(template, "warm_target");
	if (template)
		return 0;
	if (!reference_parse(bench->template, &reference))
		return fail(err, -ENOENT, "the template \"%s\" does not exist", bench->template);

	int r = ask(bench, "GET", route_named(ROUTE_TEMPLATES, bench->template, "").text, err);

	bench->warm_goal = MAX(json_count(answer(bench), "warm"),
			       json_count(slots_of(bench->node, bench->template), "warm"));
	return r;
}

int bench_prepare(struct bench *bench, struct error *err)
{
	unsigned long long random;

	for (size_t i = 0; i < bench->parallel; i++)
		bench->lanes[i].api = API_INIT(&bench->endpoint);

	int r = ask(bench, "GET", "/v1/node", err);

	if (r < 0)
		return r;
	bench->node = json_incref(bench->lanes->api.reply.document);
	bench->template = bench->template ?: json_text(bench->node, "default_template");
	if (!json_flag(bench->node, "ready"))
		return fail(err, -EAGAIN, "the node is not ready; see `kiln status`");
	if ((r = set_warm_goal(bench, err)) < 0)
		return r;
	if (pki_random(NULL, (unsigned char *)&random, sizeof(random)) != 0)
		return fail(err, -EIO, "cannot draw a random number");
	snprintf(bench->label, sizeof(bench->label), "%016llx", random);
	bench->run = json_pack("{s:s,s:O}", "template", bench->template, "argv", bench->argv);
	bench->exec = json_pack("{s:O}", "argv", bench->argv);
	bench->create = json_pack("{s:s,s:i,s:{s:s}}", "template", bench->template, "timeout_ms",
				  LIFE_MIN * 60 * 1000, "metadata", LABEL_NAME, bench->label);
	return bench->run && bench->exec && bench->create ? 0 : fail(err, -ENOMEM, "out of memory");
}

/* So that no sample pays for the one before. A pool that stays short is not waited for again. */
static int await_refill(struct bench *bench, struct error *err)
{
	uint64_t end_ms = monotonic_ms() + BENCH_REFILL_S * 1000ULL;
	int r;

	do {
		r = ask(bench, "GET", "/v1/node", err);
		if (r < 0)
			return r;

		const json_t *slots = slots_of(answer(bench), bench->template);
		bool ending = json_count(slots, "ending") > 0 && !bench->tally.late_refills;

		bench->warm = json_count(slots, "warm");
		if (bench->warm >= bench->warm_goal && !ending)
			return lane_rest(0, err);
		r = lane_rest(REFILL_POLL_MS, err);
	} while (r == 0 && monotonic_ms() < end_ms);
	bench->tally.late_refills++;
	bench->warm_goal = MIN(bench->warm_goal, bench->warm);
	return r;
}

/* Notes a miss, after which measuring goes on. Any other result is passed on. */
static int note(struct bench *bench, enum bench_step step, const struct lane *lane, int r,
		const struct error *err)
{
	bool refused = lane->api.reply.parser.status_code == HTTP_STATUS_TOO_MANY_REQUESTS;

	if (r != -EREMOTEIO)
		return r;
	bench_miss(refused ? &bench->tally.refused[step] : &bench->tally.failed[step], err);
	return 0;
}

/* The same, and a success is a sample. */
static int record(struct bench *bench, enum bench_step step, enum bench_series series,
		  const struct lane *lane, int r, const struct error *err)
{
	if (r == 0)
		bench_add(&bench->tally.series[series], lane_us(lane));
	return note(bench, step, lane, r, err);
}

/* The node checks our certificate after our half of the handshake, so only a reply ends it. */
static int measure_network(struct bench *bench, struct error *err)
{
	struct lane *lane = bench->lanes;

	api_done(&lane->api);
	for (enum bench_series series = BENCH_CONNECT; series <= BENCH_REQUEST; series++) {
		int r = lane_ping(lane, err);

		if (r < 0)
			return r;
		bench_add(&bench->tally.series[series], lane_us(lane));
	}
	return 0;
}

static int measure_run(struct bench *bench, struct error *err)
{
	struct lane *lane = bench->lanes;
	int r = lane_command(lane, "/v1/run", bench->run, err);

	if (r == 0 && lane->start == BENCH_SERIES)
		return fail(err, -EBADMSG, "the node did not say how the run started");
	return record(bench, STEP_RUN, lane->start, lane, r, err);
}

static int measure_file(struct bench *bench, const char *id, struct error *err)
{
	struct lane *lane = bench->lanes;
	struct route route = route_of(id, FILE_ROUTE);
	int r = lane_upload(lane, route.text, err);

	if (r < 0)
		return note(bench, STEP_UPLOAD, lane, r, err);
	bench_add(&bench->tally.series[BENCH_UPLOAD], lane_us(lane));
	r = lane_download(lane, route.text, err);
	return record(bench, STEP_DOWNLOAD, BENCH_DOWNLOAD, lane, r, err);
}

static int destroy(struct bench *bench, const char *id, struct error *err)
{
	int r = ask(bench, "DELETE", route_of(id, "").text, err);

	if (r == -EREMOTEIO && reply_refused_as(&bench->lanes->api.reply, "sandbox_not_found"))
		return 0;
	return r;
}

/* A signal does not cut the create short: a sandbox could appear after we had looked for it. */
static int measure_sandbox(struct bench *bench, bool with_file, struct error *err)
{
	struct lane *lane = bench->lanes;
	char id[SANDBOX_ID_SIZE];
	uint64_t began_us = monotonic_us();
	int r = api_ask(&lane->api, "POST", ROUTE_SANDBOXES, bench->create, API_SANDBOX_MS, err);

	bench->unaccounted++;
	r = r ?: route_take_id(answer(bench), id, err);
	if (r < 0)
		return note(bench, STEP_CREATE_EXEC, lane, r, err);

	struct route exec = route_of(id, "/exec");

	r = lane_command(lane, exec.text, bench->exec, err);
	lane->began_us = began_us;
	r = record(bench, STEP_CREATE_EXEC, BENCH_CREATE_EXEC, lane, r, err);
	r = r ?: await_refill(bench, err);
	if (r < 0)
		return r;
	r = lane_command(lane, exec.text, bench->exec, err);
	r = record(bench, STEP_EXEC, BENCH_EXEC, lane, r, err);
	if (r == 0 && with_file)
		r = measure_file(bench, id, err);
	r = r ?: destroy(bench, id, err);
	if (r == 0)
		bench->unaccounted--;
	return r;
}

/* All connections are made before any run starts. */
static int start_all(struct bench *bench, struct error *err)
{
	int r = await_refill(bench, err);

	for (size_t i = 0; r == 0 && i < bench->parallel; i++)
		r = lane_ping(&bench->lanes[i], err);
	for (size_t i = 0; r == 0 && i < bench->parallel; i++)
		r = lane_start(&bench->lanes[i], "/v1/run", bench->run, err);
	return r;
}

static int measure_burst(struct bench *bench, struct error *err)
{
	struct lane *lane = bench->lanes;
	bool whole = true;
	int r = start_all(bench, err);

	for (size_t i = 0; r == 0 && i < bench->parallel; i++) {
		r = lanes_wait(bench->lanes, bench->parallel, &lane, err);
		whole &= r == 0;
		r = record(bench, STEP_BURST, BENCH_BURST_EACH, lane, r, err);
	}
	if (r == 0 && whole)
		bench_add(&bench->tally.series[BENCH_BURST_ALL],
			  lane->ended_us - bench->lanes->began_us);
	return r;
}

/* A lane that misses stops, so that a node which refuses is not pressed. */
static int measure_sustained(struct bench *bench, struct error *err)
{
	int r = start_all(bench, err);
	uint64_t began_us = bench->lanes->began_us;
	uint32_t started = bench->parallel;

	bench->tally.sustained.warm_before = MIN(bench->warm, INT_MAX);
	for (uint32_t ended = 0; r == 0 && ended < started; ended++) {
		struct lane *lane;

		r = lanes_wait(bench->lanes, bench->parallel, &lane, err);
		if (r < 0) {
			r = note(bench, STEP_SUSTAINED, lane, r, err);
			continue;
		}
		bench->tally.sustained.runs++;
		bench->tally.sustained.us = lane->ended_us - began_us;
		if (started < BENCH_SUSTAINED_RUNS_MAX &&
		    bench->tally.sustained.us < BENCH_SUSTAINED_S * 1000000ULL) {
			r = lane_start(lane, "/v1/run", bench->run, err);
			started++;
		}
	}
	return r;
}

static int measure_round(struct bench *bench, bool heavy, struct error *err)
{
	int r = await_refill(bench, err);

	r = r ?: measure_network(bench, err);
	r = r ?: measure_run(bench, err);
	r = r ?: await_refill(bench, err);
	r = r ?: measure_sandbox(bench, heavy, err);
	return r == 0 && heavy ? measure_burst(bench, err) : r;
}

/* By their label, which also finds one whose id never reached us. */
static int sweep(struct bench *bench, struct error *err)
{
	char path[128], id[SANDBOX_ID_SIZE];

	snprintf(path, sizeof(path), ROUTE_SANDBOXES "?limit=1000&metadata=" LABEL_NAME "%%3D%s",
		 bench->label);

	int r = ask(bench, "GET", path, err);
	cleanup_json json_t *found = json_incref(json_object_get(answer(bench), "sandboxes"));

	for (size_t i = 0; r == 0 && i < json_array_size(found); i++)
		r = route_take_id(json_array_get(found, i), id, err) ?: destroy(bench, id, err);
	return r;
}

/* The node destroys the sandbox of a run whose connection ends. */
static void hang_up(struct bench *bench)
{
	for (size_t i = 0; i < bench->parallel && bench->lanes[i].api.endpoint; i++)
		api_done(&bench->lanes[i].api);
}

int bench_measure(struct bench *bench, struct error *err)
{
	struct error why;
	int r = 0;

	for (uint32_t i = 0; r == 0 && i < bench->samples; i++)
		r = measure_round(bench, i % BENCH_HEAVY_EVERY == 0, err);
	r = r ?: measure_sustained(bench, err);
	hang_up(bench);
	if (bench->unaccounted == 0 || sweep(bench, &why) == 0)
		return r;
	say("a sandbox labelled " LABEL_NAME "=%s may be left, for up to %d minutes: %s",
	    bench->label, LIFE_MIN, why.text);
	return r ?: fail(err, -EIO, "could not clean up");
}

void bench_done(struct bench *bench)
{
	hang_up(bench);
	json_decref(bench->argv);
	json_decref(bench->node);
	json_decref(bench->run);
	json_decref(bench->exec);
	json_decref(bench->create);
}
