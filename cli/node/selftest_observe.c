#include "cli/node/selftest.h"

#include "cli/terminal/text.h"
#include "lib/clock.h"

#define RUN_TIMEOUT_MS 180000
/* Beyond that, for the queue. */
#define SILENCE_MS (RUN_TIMEOUT_MS + 90000)

/*
 * For busybox, with its figures in the environment. It only reports: all judging is ours. The files
 * are those of init/settings/selftest.c.
 */
static const char script[] =
	"cpus=$(seq 0 $((CPUS - 1)))\n"
	"now() { t=$EPOCHREALTIME; t=${t/./}; }\n"
	"stamp() { echo ask; read -r _; now; echo stamp $t; }\n"
	"pin() { read -r pid _ </proc/self/stat; taskset -pc $1 $pid >/dev/null || exit; }\n"
	"each() { for cpu in $cpus; do (pin $cpu; $1) & done; wait; }\n"
	"nap() { now; began=$t; usleep $1; now; naps=\"$naps $((t - began))\"; }\n"
	"compute() {\n"
	"	set -- $(seq $cpu $LAST_NUMBER | sha256sum)\n"
	"	echo compute $cpu $(cut -d' ' -f39 /proc/self/stat) $1\n"
	"}\n"
	"short() { for _ in $(seq $SHORT_COUNT); do nap $SHORT_US; done; echo short $cpu$naps; }\n"
	"long() { nap $LONG_US; echo long $cpu$naps; }\n"
	"serve() {\n"
	"	for _ in $(seq 50); do\n"
	"		now; sent=$t; echo; read -r theirs || exit; now\n"
	"		for step in $((theirs - sent)) $((t - theirs)); do\n"
	"			least=$((step < ${least:-step} ? step : ${least:-step}))\n"
	"		done\n"
	"	done\n"
	"	echo order $cpu $least >&3\n"
	"}\n"
	"reply() { while read -r _; do now; echo $t; done; }\n"
	"echo random $(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' ')\n"
	"echo 1 >/proc/sys/vm/drop_caches\n"
	"while read -r sum path; do\n"
	"	echo saved $path $sum\n"
	"	echo found $path $(sha256sum <$path | cut -d' ' -f1)\n"
	"done </selftest.sums\n"
	"stamp\n"
	"[ $IN_FULL = 1 ] || exit 0\n"
	"each long\n"
	"stamp\n"
	"each short\n"
	"echo online $(cat /sys/devices/system/cpu/online)\n"
	"each compute\n"
	"mkfifo /dev/shm/back\n"
	"exec 3>&1\n"
	"for cpu in $cpus; do\n"
	"	[ $cpu = 0 ] || (pin 0; serve) </dev/shm/back | (pin $cpu; reply) >/dev/shm/back\n"
	"done\n";

struct watch {
	struct api api;
	struct selftest_clone *clone;
	size_t read_to; /* the output before this has been acted on */
	bool finished;
};

static void watch_done(struct watch *watch)
{
	api_done(&watch->api);
}

static int on_line(struct watch *watch, const char *line, struct error *err)
{
	struct selftest_clone *clone = watch->clone;

	if (clone->readings == ARRAY_LEN(clone->clock))
		return 0;

	struct reading *reading = &clone->clock[clone->readings];

	if (strncmp(line, "ask\n", strlen("ask\n")) == 0) {
		reading->asked_us = (int64_t)monotonic_us();
		return api_send(&watch->api, span_text("{\"stdin\":\"\\n\"}\n"), err);
	}
	if (strncmp(line, "stamp ", strlen("stamp ")) == 0 && reading->asked_us) {
		reading->answered_us = (int64_t)monotonic_us();
		reading->theirs_us = strtoll(line + strlen("stamp "), NULL, 10);
		clone->readings++;
	}
	return 0;
}

static int on_output(struct watch *watch, struct span data, struct error *err)
{
	struct buf *output = &watch->clone->output;
	int r = 0;

	if (buf_put(output, data.data, data.len) < 0)
		return fail(err, -EREMOTEIO, "the guest wrote over %llu KiB",
			    SELFTEST_OUTPUT_MAX / KIB);
	while (r == 0 && watch->read_to < output->len) {
		const uint8_t *end = memchr(output->data + watch->read_to, '\n',
					    output->len - watch->read_to);
		char line[64];

		if (!end)
			break;
		snprintf(line, sizeof(line), "%.*s", (int)(end + 1 - output->data - watch->read_to),
			 output->data + watch->read_to);
		watch->read_to = end + 1 - output->data;
		r = on_line(watch, line, err);
	}
	return r;
}

static int on_event(void *context, const json_t *event, struct error *err)
{
	struct watch *watch = context;
	const char *type = json_text(event, "type"), *data = json_text(event, "data");
	const json_t *code = json_object_get(event, "exit_code");

	if (strcmp(type, "start") == 0)
		watch->clone->restored = strcmp(json_text(event, "start"), "boot") != 0;
	else if (strcmp(type, "stdout") == 0)
		return on_output(watch, span_text(data), err);
	else if (strcmp(type, "stderr") == 0 && !watch->clone->problem.text[0])
		fail(&watch->clone->problem, 0, "the guest said: %.*s", (int)strcspn(data, "\n"),
		     data);
	else if (strcmp(type, "error") == 0)
		return reply_refusal(event, err);
	if (strcmp(type, "result") != 0)
		return 0;
	watch->finished = true;
	if (json_flag(event, "timed_out"))
		return fail(err, -EREMOTEIO, "the guest had not finished after %d s",
			    RUN_TIMEOUT_MS / 1000);
	if (!json_is_integer(code) || json_integer_value(code) != 0)
		return fail(err, -EREMOTEIO, "the guest's script failed");
	return 0;
}

static json_t *decimal(uint32_t number)
{
	return json_sprintf("%u", number);
}

static json_t *run_request(uint32_t cpus, bool in_full)
{
	json_t *env = json_pack("{s:o,s:o,s:o,s:o,s:o,s:o}", "CPUS", decimal(cpus), "IN_FULL",
				decimal(in_full), "LAST_NUMBER", decimal(SELFTEST_LAST_NUMBER),
				"SHORT_COUNT", decimal(SELFTEST_SHORT_COUNT), "SHORT_US",
				decimal(SELFTEST_SHORT_US), "LONG_US", decimal(SELFTEST_LONG_US));

	return json_pack("{s:s,s:[sss],s:o,s:s,s:i}", "template", SELFTEST_TEMPLATE, "argv", "sh",
			 "-c", script, "env", env, "user", "root", "timeout_ms", RUN_TIMEOUT_MS);
}

static void observe(struct selftest_clone *clone, const struct endpoint *endpoint, uint32_t cpus,
		    bool in_full)
{
	__attribute__((cleanup(watch_done))) struct watch watch = { .api = API_INIT(endpoint),
								    .clone = clone };
	cleanup_json json_t *request = run_request(cpus, in_full);
	struct error err;
	int r = api_stream(&watch.api, "/v1/run", on_event, &watch, &err);

	r = r ?: api_send_line(&watch.api, request, &err);
	while (r == 0 && !watch.finished && !watch.api.reply.complete)
		r = api_step(&watch.api, NULL, 0, SILENCE_MS, &err);
	if (r == -EREMOTEIO) {
		clone->problem = err;
	} else if (!watch.finished) {
		if (r < 0)
			say("%s", err.text);
		fail(&clone->problem, 0, "the connection to the node failed");
	}
}

void selftest_observe(struct selftest *test, const struct endpoint *endpoint)
{
	for (size_t i = 0; i < ARRAY_LEN(test->clones); i++)
		observe(&test->clones[i], endpoint, test->cpus, i == 0);
}
