#include "guest/agent/boot/services.h"

#include <signal.h>
#include <stdio.h>

#include "guest/agent/journal.h"
#include "guest/agent/last_words.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/script.h"

#define FILE_NAME "services"
#define FRAMES_MAX (2 * SCRIPT_MAX)
/* One that fails at once has this long to do so, however soon its check passes. */
#define PROBATION_MS 500
/* Between two checks lies an eighth of the time so far, within these. */
#define CHECK_GAP_MIN_MS 20ULL
#define CHECK_GAP_MAX_MS 1000ULL
#define RESTART_FIRST_MS 100
#define RESTART_MAX_MS 30000
#define STEADY_MS 60000
/* The sandbox's operations wait meanwhile, and the vmm gives a THAW only FREEZE_MAX_MS. */
#define REVIVAL_MAX_MS 30000
#define NAME_SIZE 64
#define OUTPUT_BYTES 240
#define CHECK_OUTPUT_SIZE 80

struct service {
	struct agent_service how; /* borrows from all.frames */
	enum {
		SERVICE_PENDING,
		SERVICE_STARTING,
		SERVICE_READY,
		SERVICE_RESTING, /* before a restart */
		SERVICE_OVER,
	} state;
	struct hold run, check;
	bool passed; /* its check has, or it has none */
	uint64_t started_ms, due_ms;
	uint32_t rest_ms;
	char check_said[CHECK_OUTPUT_SIZE];
};

static struct services {
	int dir;
	struct buf frames; /* it never moves, as it has its full size from the start */
	struct service at[SERVICES_MAX];
	int count;
	bool held; /* they were recalled, and the guest is still frozen */
	bool revived;
	uint64_t awaited_until_ms;
	struct error failure; /* the first */
} all = { .dir = -1, .frames.max = FRAMES_MAX, .awaited_until_ms = NEVER };

void services_open(int dir)
{
	all.dir = dir;
}

static int append(const struct agent_msg *m, struct error *err)
{
	int r = buf_reserve(&all.frames, FRAMES_MAX - all.frames.len) ?: agent_put(&all.frames, m);

	return r < 0 ? fail(err, r, "keep the template's settings: %s", strerror(-r)) : 0;
}

/* Not synced: only a disk that was frozen is ever booted. */
static int store(struct error *err)
{
	int r = all.dir < 0 ? 0 : file_write(all.dir, FILE_NAME, buf_span(&all.frames), 0600);

	return r < 0 ? fail(err, r, "store the template's settings: %s", strerror(-r)) : 0;
}

int services_set_up(const struct agent_msg *setup, struct context *defaults, struct error *err)
{
	if (all.count > 0)
		return fail(err, -EPROTO, "the agent is set up already");
	all.frames.len = 0;
	defaults->cwd_for_all = setup->context.cwd[0];
	return append(setup, err) ?: store(err);
}

static void enter(const struct agent_service *how)
{
	all.at[all.count++] = (struct service){ .how = *how };
}

int services_recall(struct context *defaults, struct error *err)
{
	int r = all.dir < 0 ? -ENOENT : file_read(all.dir, FILE_NAME, &all.frames);
	struct cursor rest = cursor_of(buf_span(&all.frames));
	struct agent_msg m;

	if (r == -ENOENT)
		return 0;
	if (r == 0 && script_next(&rest, &m) > 0 && m.type == AGENT_SETUP) {
		defaults->cwd_for_all = m.context.cwd[0];
		while ((r = script_next(&rest, &m)) > 0 && m.type == AGENT_SERVICE &&
		       all.count < SERVICES_MAX)
			enter(&m.service);
		all.held = true;
		if (r == 0)
			return 0;
	}
	if (r == -ENOMEM)
		return fail(err, r, "the agent is out of memory");
	/* To fail here would cost the sandbox its files. */
	journal_say(LOG_WARNING, 0, "the list of the template's services is damaged");
	return 0;
}

bool services_template(struct agent_msg *setup)
{
	return agent_take(buf_span(&all.frames), setup) > 0 && setup->type == AGENT_SETUP;
}

void services_revive(void)
{
	all.held = false;
	all.revived = true;
	all.awaited_until_ms = all.count > 0 ? monotonic_ms() + REVIVAL_MAX_MS : NEVER;
}

int services_add(const struct agent_msg *m, struct error *err)
{
	size_t start = all.frames.len;
	struct agent_msg kept;

	if (start == 0 || all.held || all.revived)
		return fail(err, -EPROTO, "the agent did not expect a service");
	if (all.count == SERVICES_MAX)
		return fail(err, -EAGAIN, "the template has more than %d services", SERVICES_MAX);

	int r = append(m, err) ?: store(err);

	if (r < 0)
		return r;
	agent_take(span_of(all.frames.data + start, all.frames.len - start), &kept);
	enter(&kept.service);
	return 0;
}

/* The template's own context: what a sandbox's creator has added is for its commands. */
static int launch(struct service *s, bool check, struct error *err)
{
	const struct process_start how = { .argv = s->how.ready, .streams = STREAMS_NO_INPUT };
	struct context c = CONTEXT_INIT;
	struct agent_msg setup;

	agent_take(buf_span(&all.frames), &setup);
	if (s->how.user[0])
		memcpy(setup.context.user, s->how.user, sizeof(setup.context.user));

	int r = context_set(&c, &setup, NULL, err);

	if (r == 0 && check) {
		r = process_start(&s->check, &how, &c, true, err);
		s->check.reads = false;
	} else if (r == 0) {
		r = process_start_service(&s->run, s->how.run, &c, err);
	}
	context_done(&c);
	return r;
}

static void report(const struct service *s, const char *what, const char *output)
{
	char name[NAME_SIZE];
	struct error err;

	last_words_name(s->how.run, name, sizeof(name));
	fail(&err, 0, "the service \"%s\" %s%s%s", name, what,
	     output[0] ? "; its last output: " : "", output);
	journal_say(LOG_WARNING, 0, "%s", err.text);
	if (s->state == SERVICE_OVER && !all.failure.text[0])
		all.failure = err;
}

/* Its process, if it still runs, is left to itself. */
static void give_up(struct service *s, const char *what)
{
	char output[OUTPUT_BYTES + 1] = "";

	if (s->run.process)
		last_words(s->run.process, output, sizeof(output));
	s->state = SERVICE_OVER;
	report(s, what, output);
	process_release(&s->check);
	process_release(&s->run);
}

static void rest(struct service *s, uint64_t now_ms)
{
	bool steady = now_ms - s->started_ms >= STEADY_MS;

	s->rest_ms = steady || !s->rest_ms ? RESTART_FIRST_MS : MIN(2 * s->rest_ms, RESTART_MAX_MS);
	s->due_ms = now_ms + s->rest_ms;
	s->state = SERVICE_RESTING;
}

static void start(struct service *s, uint64_t now_ms)
{
	bool again = s->state == SERVICE_RESTING;
	struct error err;

	s->started_ms = s->due_ms = now_ms;
	s->passed = s->how.ready.len == 0;
	s->state = again ? SERVICE_READY : SERVICE_STARTING;
	if (launch(s, false, &err) == 0)
		return;
	fail(&err, 0, "could not be started: %s", err.text);
	if (again) {
		rest(s, now_ms);
		report(s, err.text, "");
	} else {
		give_up(s, err.text);
	}
}

static bool has_failed(const struct process *p)
{
	return p->state != PROCESS_RUNNING && (p->end.code || p->end.signal);
}

/* Once all of its output is in. */
static void note_failure(struct service *s)
{
	const struct process_end *end = &s->run.process->end;
	char what[64];

	if (s->run.process->state != PROCESS_OVER)
		return;
	snprintf(what, sizeof(what), "ended with %s %u%s", end->signal ? "signal" : "status",
		 end->signal ?: end->code, end->oom_killed ? ", out of memory" : "");
	give_up(s, what);
}

static void advance_check(struct service *s, uint64_t now_ms)
{
	const struct process *p = s->check.process;
	struct error err;

	if (p && p->state == PROCESS_OVER) {
		s->passed = !has_failed(p);
		last_words(p, s->check_said, sizeof(s->check_said));
		process_release(&s->check);
		s->due_ms = now_ms + MIN(MAX((now_ms - s->started_ms) / 8, CHECK_GAP_MIN_MS),
					 CHECK_GAP_MAX_MS);
	} else if (!p && now_ms >= s->due_ms && launch(s, true, &err) < 0) {
		fail(&err, 0, "could not be checked: %s", err.text);
		give_up(s, err.text);
	}
}

static uint32_t timeout_ms(const struct service *s)
{
	return s->how.timeout_ms ?: SERVICE_TIMEOUT_DEFAULT_MS;
}

/* A slot's warming is spared it where a check speaks for the service. */
static uint64_t probation_ends_ms(const struct service *s)
{
	return s->started_ms + (s->how.per_clone && s->how.ready.len > 0 ? 0 : PROBATION_MS);
}

static void advance_starting(struct service *s, uint64_t now_ms)
{
	struct error what;

	if (has_failed(s->run.process)) {
		note_failure(s);
		return;
	}
	if (!s->passed)
		advance_check(s, now_ms);
	if (s->state != SERVICE_STARTING)
		return;
	if (s->passed && now_ms >= probation_ends_ms(s)) {
		s->state = SERVICE_READY;
	} else if (!s->passed && now_ms >= s->started_ms + timeout_ms(s)) {
		fail(&what, 0, "was not ready in %u s%s%s", timeout_ms(s) / 1000,
		     s->check_said[0] ? "; its check said: " : "", s->check_said);
		give_up(s, what.text);
	}
}

/* One that exits with 0 may have left a daemon, which is then the service. */
static void advance_ready(struct service *s, uint64_t now_ms)
{
	struct process *p = s->run.process;

	if (!s->how.restart) {
		if (has_failed(p))
			note_failure(s);
	} else if (p->state == PROCESS_OVER && (has_failed(p) || !process_populated(p))) {
		process_signal(p, SIGKILL); /* what it has left might hold its port */
		process_release(&s->run);
		rest(s, now_ms);
		report(s, "has ended, and is started again", "");
	}
}

void services_advance(void)
{
	bool may_start = !all.held;

	for (struct service *s = all.at; s < all.at + all.count; s++) {
		uint64_t now_ms = monotonic_ms();

		if ((s->state == SERVICE_PENDING && may_start) ||
		    (s->state == SERVICE_RESTING && now_ms >= s->due_ms))
			start(s, now_ms);
		if (s->state == SERVICE_STARTING)
			advance_starting(s, now_ms);
		if (s->state == SERVICE_READY)
			advance_ready(s, now_ms);
		may_start &= s->state > SERVICE_STARTING;
	}
	if (all.awaited_until_ms != NEVER && (may_start || monotonic_ms() >= all.awaited_until_ms))
		all.awaited_until_ms = NEVER;
}

static uint64_t due_ms(const struct service *s)
{
	if (s->state == SERVICE_RESTING)
		return s->due_ms;
	if (s->state != SERVICE_STARTING || has_failed(s->run.process))
		return NEVER;
	if (s->passed)
		return probation_ends_ms(s);
	return MIN(s->check.process ? NEVER : s->due_ms, s->started_ms + timeout_ms(s));
}

int services_wait_ms(void)
{
	uint64_t first_ms = all.awaited_until_ms;
	bool may_start = !all.held;

	for (const struct service *s = all.at; s < all.at + all.count; s++) {
		first_ms = MIN(first_ms, s->state == SERVICE_PENDING && may_start ? 0 : due_ms(s));
		may_start &= s->state > SERVICE_STARTING;
	}
	return first_ms == NEVER ? -1 : (int)(first_ms - MIN(first_ms, monotonic_ms()));
}

void services_stop(const char *word)
{
	for (struct service *s = all.at; s < all.at + all.count; s++) {
		if (s->state == SERVICE_OVER || !strings_have(s->how.run, span_text(word)))
			continue;
		if (s->run.process)
			process_signal(s->run.process, SIGKILL);
		process_release(&s->check);
		process_release(&s->run);
		report(s, "is stopped, as it would work for confined commands", "");
		s->state = SERVICE_OVER;
	}
}

int services_check(struct error *err)
{
	return all.failure.text[0] ? fail(err, -EIO, "%s", all.failure.text) : 0;
}

bool services_awaited(void)
{
	if (all.revived && all.awaited_until_ms == NEVER)
		return false;
	for (const struct service *s = all.at; s < all.at + all.count; s++)
		if (s->state <= SERVICE_STARTING)
			return true;
	return false;
}

void services_clear(void)
{
	for (struct service *s = all.at; s < all.at + all.count; s++) {
		process_release(&s->check);
		process_release(&s->run);
	}
	buf_done(&all.frames);
	all = (struct services){ .dir = -1, .frames = all.frames, .awaited_until_ms = NEVER };
}
