#include "cli/sandbox/run_events.h"

#include <poll.h>

#include "cli/terminal/interrupt.h"
#include "cli/terminal/text.h"
#include "lib/msg/agent_msg.h"

#define EXIT_CODE_MAX 255

static int malformed(const char *type, struct error *err)
{
	return fail(err, -EBADMSG, "the node sent a malformed \"%s\" line", type);
}

void run_events_done(struct run_events *run)
{
	get_done(&run->get);
	buf_done(&run->captured[0]);
	buf_done(&run->captured[1]);
	json_decref(run->result);
	json_decref(run->results);
	denials_done(&run->denials);
}

void run_events_say_denials(struct run_events *run)
{
	for (size_t i = 0; i < run->denials.len; i++)
		say("%s", denial_text(run->denials.entries[i]).text);
	if (run->denials.omitted > 0)
		say("denied %u more, not listed", run->denials.omitted);
	denials_done(&run->denials);
}

static void on_denied(struct run_events *run, bool failed, const json_t *event)
{
	struct denial one = { json_text(event, "host"), json_text(event, "reason"),
			      (uint16_t)json_count(event, "port"), 1, failed };

	denials_add(&run->denials, &one);
	if (!run->holds_denials)
		run_events_say_denials(run);
}

/* Blocks, which slows the command to its reader's pace, but not past a signal to end it. */
static int write_output(struct run_events *run, int fd, struct buf *bytes)
{
	struct pollfd writable = { .fd = fd, .events = POLLOUT };
	int signals = interrupt_count();

	while (bytes->len > 0 && !run->muted) {
		ssize_t n = write(fd, bytes->data, bytes->len);

		if (n >= 0)
			buf_drop(bytes, n);
		else if (errno == EAGAIN)
			poll(&writable, 1, -1);
		else if (errno != EINTR)
			return -errno;
		run->muted = bytes->len > 0 && interrupt_count() != signals;
	}
	return 0;
}

static int on_output(struct run_events *run, bool is_error, const json_t *event, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(COLLECT_BYTES_MAX);
	const json_t *data = json_object_get(event, "data");

	if ((run->captures ? json_to_bytes(data, &run->captured[is_error]) :
			     json_to_base64(data, &bytes)) < 0)
		return malformed(json_text(event, "type"), err);
	run->met_read_only |= bytes.len > 0 && memmem(bytes.data, bytes.len, READ_ONLY_WORDS,
						      strlen(READ_ONLY_WORDS));

	int r = write_output(run, is_error ? run->stderr_fd : run->stdout_fd, &bytes);

	run->reader_gone = r == -EPIPE;
	run->write_failed = r < 0;
	return r < 0 ? fail(err, r, "cannot write the command's output: %s", strerror(-r)) : 0;
}

static int keep_result(struct run_events *run, const json_t *event, struct error *err)
{
	run->result = json_deep_copy(event);
	json_object_del(run->result, "type");
	if (json_object_update_new(run->result,
				   json_pack("{s:o,s:o}", "stdout",
					     json_from_lossy(buf_span(&run->captured[0])), "stderr",
					     json_from_lossy(buf_span(&run->captured[1])))) < 0)
		return fail(err, -ENOMEM, "out of memory");
	return 0;
}

static int on_file(struct run_events *run, const json_t *event, struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(COLLECT_BYTES_MAX + KIB);
	const json_t *mode = json_object_get(event, "mode");
	const char *name = json_text(event, "path");

	if (strlen(name) != json_string_length(json_object_get(event, "path")) ||
	    !json_is_integer(mode) || json_to_bytes(json_object_get(event, "content"), &bytes) < 0)
		return malformed("file", err);
	get_file(&run->get, name, (mode_t)json_integer_value(mode), buf_span(&bytes));
	return 0;
}

static bool is_between(const json_t *value, json_int_t min, json_int_t max)
{
	return json_is_integer(value) && json_integer_value(value) >= min &&
	       json_integer_value(value) <= max;
}

static int on_result(struct run_events *run, const json_t *event, struct error *err)
{
	const json_t *code = json_object_get(event, "exit_code");
	const json_t *signal = json_object_get(event, "signal");
	const json_t *problems = json_object_get(event, "collect_errors");

	run->timed_out = json_is_true(json_object_get(event, "timed_out"));
	if (run->timed_out)
		run->status = RUN_TIMED_OUT;
	else if (is_between(signal, 1, EXIT_CODE_MAX - RUN_SIGNALLED))
		run->status = RUN_SIGNALLED + (int)json_integer_value(signal);
	else if (is_between(code, 0, EXIT_CODE_MAX))
		run->status = (int)json_integer_value(code);
	else
		return malformed("result", err);
	if (run->captures && keep_result(run, event, err) < 0)
		return -ENOMEM;
	run->finished = true;
	run->results = json_incref(json_object_get(event, "results"));
	run->oom_killed = json_flag(event, "oom_killed");
	run->denials.omitted = MIN(json_count(event, "denied_omitted"), UINT32_MAX);
	for (size_t i = 0; i < json_array_size(problems); i++) {
		const json_t *problem = json_array_get(problems, i);

		get_problem(&run->get, json_text(problem, "path"), json_text(problem, "message"));
	}
	if (!run->timed_out)
		get_finish(&run->get);
	if (run->status == 0 && run->get.incomplete)
		run->status = RUN_FAILED;
	return 0;
}

/* A type that we do not know is passed over: a newer node may send more. */
int run_event(void *context, const json_t *event, struct error *err)
{
	struct run_events *run = context;
	const char *type = json_text(event, "type");

	if (run->finished)
		return 0;
	run->started = true;
	if (strcmp(type, "start") == 0)
		run->pid = json_count(event, "pid");
	if (strcmp(type, "denied") == 0)
		on_denied(run, false, event);
	if (strcmp(type, "unreachable") == 0)
		on_denied(run, true, event);
	if (strcmp(type, "stdout") == 0)
		return on_output(run, false, event, err);
	if (strcmp(type, "stderr") == 0)
		return on_output(run, true, event, err);
	if (strcmp(type, "file") == 0)
		return on_file(run, event, err);
	if (strcmp(type, "result") == 0)
		return on_result(run, event, err);
	return strcmp(type, "error") == 0 ? reply_refusal(event, err) : 0;
}
