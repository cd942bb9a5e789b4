#include "cli/sandbox/run.h"

#include <fcntl.h>
#include <signal.h>

#include "cli/api/api.h"
#include "cli/api/route.h"
#include "cli/sandbox/mount_option.h"
#include "cli/sandbox/run_code.h"
#include "cli/terminal/escape.h"
#include "cli/terminal/input.h"
#include "cli/terminal/interrupt.h"
#include "cli/terminal/terminal.h"
#include "cli/terminal/text.h"
#include "lib/clock.h"

/* Beyond the timeout, for the queue, a boot and collecting. A node silent for longer is lost. */
#define SILENCE_EXTRA_MS (5ULL * 60 * 1000)
/* When our reader has gone, a command that is about to end may still give its own status. */
#define UNREAD_GRACE_MS 1000
#define INPUT_STEP_BYTES (64 * KIB)
/* A byte that is not UTF-8 comes as three, and a gap has its marker. */
#define CAPTURED_MAX (4 * RUN_CAPTURE_BYTES)
#define END_OF_FILE_KEY "\004"

struct run {
	const struct run_order *order;
	struct run_events events;
	struct api api;
	struct api control; /* for signals, which must not wait behind input */
	int input;
	int signals; /* not ours to close; -1 for a fresh sandbox, which ends when we do */
	bool input_opened;
	bool typed; /* input is the keys of a raw terminal */
	bool signal_passed;
	bool request_sent;
	struct escape escape;
	struct terminal_size size;
};

static void run_done(struct run *run)
{
	api_done(&run->api);
	api_done(&run->control);
	close_fd(&run->input);
	run_events_done(&run->events);
}

static int open_input(struct run *run, struct error *err)
{
	run->input_opened = true;
	run->typed = run->order->terminal && isatty(STDIN_FILENO);

	int r = run->typed ? terminal_enter(err) : 0;

	run->input = r ?: input_open(err);
	return MIN(run->input, 0);
}

static int send_bytes(struct run *run, struct span bytes, struct error *err)
{
	cleanup_json json_t *line = json_pack("{s:{s:o}}", "stdin", "base64",
					      json_from_base64(bytes));

	return api_send_line(&run->api, line, err);
}

/* A terminal's input has no end but a key. Within a line, the first one only ends that. */
static int end_input(struct run *run, struct error *err)
{
	close_fd(&run->input);
	if (!run->order->terminal)
		return api_send(&run->api, span_of(NULL, 0), err);
	return send_bytes(run,
			  span_of(END_OF_FILE_KEY END_OF_FILE_KEY, 1 + run->escape.within_line),
			  err);
}

static int send_input(struct run *run, struct error *err)
{
	uint8_t data[INPUT_STEP_BYTES], keys[INPUT_STEP_BYTES + 1];
	ssize_t n = read(run->input, data, sizeof(data));

	if (n < 0)
		return fail(err, -errno, "cannot read standard input: %m");
	if (n == 0)
		return end_input(run, err);
	if (!run->typed) {
		run->escape.within_line = data[n - 1] != '\n';
		return send_bytes(run, span_of(data, n), err);
	}

	size_t len = escape_filter(&run->escape, span_of(data, n), keys);

	if (run->escape.leaves)
		return fail(err, -ECANCELED, "hung up the terminal, after \"~.\"");
	return len > 0 ? send_bytes(run, span_of(keys, len), err) : 0;
}

static int send_size(struct run *run, struct error *err)
{
	struct terminal_size size = terminal_size();

	if (size.cols == run->size.cols && size.rows == run->size.rows)
		return 0;
	run->size = size;

	cleanup_json json_t *line = json_pack("{s:o}", "resize", terminal_size_json(size));

	return api_send_line(&run->api, line, err);
}

/* It is no failure if nothing is left to take the signal. */
static int send_signal(struct run *run, int number, int wait_ms, struct error *err)
{
	cleanup_json json_t *body = json_pack("{s:i}", "signal", number);
	const struct reply *reply = &run->control.reply;
	char rest[64];

	snprintf(rest, sizeof(rest), "/processes/%llu/signal", run->events.pid);

	int r = api_ask(&run->control, "POST", route_of(run->order->sandbox, rest).text, body,
			wait_ms, err);

	return reply_refused_as(reply, "missing") || reply_refused_as(reply, "sandbox_not_found") ?
		       0 :
		       r;
}

/* The command gets the first signal, and time to act on it. -EINTR when that time is over. */
static int heed_interrupt(struct run *run, struct error *err)
{
	if (run->order->hangs_up || !run->request_sent || interrupt_count() > 1)
		return -EINTR;
	if (run->signal_passed || !run->events.pid)
		return 0;
	run->signal_passed = true;
	return send_signal(run, interrupt_signal(), INTERRUPT_GRACE_S * 1000, err);
}

static int silence_ms(const struct run *run)
{
	return run->order->timeout_ms == 0 && run->events.started ?
		       -1 :
		       (int)(run->order->timeout_ms + SILENCE_EXTRA_MS);
}

static int exchange(struct run *run, struct error *err)
{
	uint64_t give_up_ms = 0; /* set once nothing reads our output */
	int r = 0;

	while (r == 0 && !run->events.finished && !run->api.reply.complete) {
		run->request_sent |= api_wants_more(&run->api);
		/* Input is left alone until there is a sandbox, so a refused run takes none. */
		if (run->events.started && !run->input_opened)
			r = open_input(run, err);
		if (r == 0 && interrupt_signal())
			r = heed_interrupt(run, err);
		if (r < 0)
			break;

		struct pollfd watched[] = {
			{ .fd = api_wants_more(&run->api) ? run->input : -1, .events = POLLIN },
			{ .fd = give_up_ms ? -1 : STDOUT_FILENO },
			{ .fd = run->signals, .events = POLLIN },
		};

		r = api_step(&run->api, watched, ARRAY_LEN(watched),
			     give_up_ms ? UNREAD_GRACE_MS : silence_ms(run), err);
		if (run->events.finished)
			break;
		if (give_up_ms && monotonic_ms() >= give_up_ms) {
			run->events.reader_gone = true;
			return -EPIPE;
		}
		if (watched[1].revents)
			give_up_ms = monotonic_ms() + UNREAD_GRACE_MS;
		if (watched[2].revents)
			interrupt_drain();
		if (r == 0 && run->order->terminal && (watched[0].revents || watched[2].revents))
			r = send_size(run, err);
		if (r == 0 && watched[0].revents)
			r = send_input(run, err);
	}
	if (run->events.finished)
		return 0;
	return r ?: fail(err, -EBADMSG, "the node ended its reply without a result");
}

/* A command in a long-lived sandbox would outlive us, and so would the children that it left. */
static void end_command(struct run *run)
{
	const char *id = run->order->sandbox;
	struct error err;

	if (!id || run->order->hangs_up)
		return;
	if (run->events.pid && send_signal(run, SIGKILL, API_WAIT_MS, &err) < 0)
		say("cannot end process %llu in %s: %s", run->events.pid, id, err.text);
	else if (!run->events.pid && run->request_sent && !run->api.reply.complete)
		say("%s has not answered, and may yet run the command", id);
}

/* The command, or a --put, has failed, and has spoken of a read-only file system. */
static void advise_layer(struct run *run)
{
	const char *id = run->order->sandbox;
	struct error unused;

	if (id)
		api_ask(&run->control, "GET", route_of(id, "").text, NULL, API_TRY_MS, &unused);
	if (mount_has_read_only_project(id ? run->control.reply.document : run->order->request))
		say(PROJECT_PATH
		    " is read-only; `kiln %s --project DIR --layer` lets commands write "
		    "there, and `kiln %s` gives back their changes",
		    id ? "create" : "run", id ? "diff" : "run --diff FILE");
}

static int give_results(const struct run *run, struct error *err)
{
	const json_t *results = run->events.results;
	const char *dir = run->order->results_dir;

	if (dir && results)
		return run_code_save(results, dir, err);
	if (dir && !run->events.timed_out)
		say("--results: only Python code in a template with an interpreter has any");
	else if (!run->order->as_json && json_array_size(results) > 0)
		say("the code has results, %zu in all; --results DIR saves them",
		    json_array_size(results));
	return 0;
}

static int conclude(struct run *run, int r, struct error *err)
{
	const struct run_order *order = run->order;
	bool lost = r < 0 && r != -EREMOTEIO && r != -ECANCELED && run->events.pid &&
		    !order->terminal;

	terminal_leave(!run->events.finished);
	run_events_say_denials(&run->events);
	interrupt_release();
	api_done(&run->api);
	if (interrupt_signal() || run->events.reader_gone || run->events.write_failed)
		end_command(run);
	else if (lost)
		return fail(err, r, "%s; process %llu may still be running", err->text,
			    run->events.pid);
	if (interrupt_signal() && !order->outlives_signal)
		raise(interrupt_signal());
	if (run->events.reader_gone)
		return RUN_SIGNALLED + SIGPIPE;
	if (r < 0 ? r == -EREMOTEIO && strstr(err->text, READ_ONLY_WORDS) :
		    run->events.status != 0 && run->events.met_read_only)
		advise_layer(run);
	if (r < 0)
		return r;
	if (run->events.timed_out)
		say("the command timed out after %g s; --timeout allows it more",
		    (double)order->timeout_ms / 1000);
	if (run->events.oom_killed && !order->hangs_up)
		say("the sandbox ran out of memory, and its kernel killed the command or a child of it");
	if (order->as_json)
		show_json(run->events.result, false);
	return give_results(run, err) ?: run->events.status;
}

int run_attended(const struct run_order *order, struct error *err)
{
	struct endpoint endpoint;
	__attribute__((cleanup(run_done))) struct run run = {
		.order = order,
		.events = { .stdout_fd = STDOUT_FILENO,
			    .stderr_fd = STDERR_FILENO,
			    .captures = order->as_json,
			    .holds_denials = order->terminal,
			    .captured = { BUF_INIT(CAPTURED_MAX), BUF_INIT(CAPTURED_MAX) } },
		.api = API_INIT(&endpoint),
		.control = API_INIT(&endpoint),
		.input = -1,
		.signals = -1,
		.size = order->size,
	};

	if (get_init(&run.events.get, AT_FDCWD) < 0 ||
	    json_array_extend(run.events.get.patterns, order->patterns) < 0)
		return fail(err, -ENOMEM, "out of memory");
	signal(SIGPIPE, SIG_IGN);

	int r = endpoint_find(&endpoint, NULL, err);

	r = r	  ?:
		    api_stream(&run.api,
			       order->sandbox ? route_of(order->sandbox, "/exec").text : "/v1/run",
			       run_event, &run.events, err);
	r = r ?: api_send_line(&run.api, order->request, err);
	if (r < 0)
		return r;
	if (order->sandbox && (run.signals = interrupt_catch(err)) < 0)
		return run.signals;
	return conclude(&run, exchange(&run, err), err);
}
