#include "guest/agent/process/process.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "guest/agent/confine/charter.h"
#include "guest/agent/journal.h"
#include "guest/agent/process/process_io.h"
#include "guest/agent/refusals.h"
#include "lib/clock.h"

#define RING_BYTES MIB
/* Enough for a `tee` in the background to catch up, and too short to be noticed. */
#define CHILDREN_GRACE_MS 200
/* Until they have written this much more, time that they spend behind a reader does not count. */
#define CHILDREN_GRACE_BYTES MIB
#define KILL_GRACE_MS 5000
#define REMEMBERED_MS (5 * 60 * 1000ULL)
#define REMEMBERED_MAX 64

/* The oldest is first. */
static struct list processes = { &processes, &processes };

bool process_populated(const struct process *p)
{
	return p->state == PROCESS_RUNNING || p->cgroup.dir >= 0;
}

/* Nothing is left of it but its result and its output. */
static bool is_spent(const struct process *p)
{
	return p->state == PROCESS_OVER && !process_populated(p) && process_outputs_closed(p);
}

static void process_free(struct process *p)
{
	if (p->pid > 0 && p->state == PROCESS_RUNNING)
		process_signal(p, SIGKILL);
	list_remove(&p->node);
	cgroup_remove(&p->cgroup);
	close_fd(&p->cgroup.dir);
	close_fd(&p->input_fd);
	for (int i = 0; i < OUTPUTS; i++) {
		close_fd(&p->outputs[i].fd);
		ring_done(&p->outputs[i].ring);
	}
	buf_done(&p->input);
	buf_done(&p->info);
	denials_done(&p->denials);
	free(p);
}

static struct process *process_new(const struct process_start *how, bool once)
{
	static uint64_t count;
	struct process *p = malloc(sizeof(*p));

	if (!p)
		return NULL;
	*p = (struct process){
		.number = ++count,
		.deadline_ms = how->timeout_ms ? monotonic_ms() + how->timeout_ms : NEVER,
		.stall_ms = NEVER,
		.once = once,
		.terminal = how->streams == STREAMS_TERMINAL,
		.cgroup.dir = -1,
		.info = BUF_INIT(AGENT_FRAME_MAX),
		.input_fd = -1,
		.input = BUF_INIT(AGENT_DATA_MAX),
		.outputs = { { .fd = -1 }, { .fd = -1 } },
	};
	snprintf(p->tag, sizeof(p->tag), "%s", how->tag);
	list_init(&p->holds);
	list_append(&processes, &p->node);
	for (int i = 0; i < OUTPUTS; i++) {
		if (ring_init(&p->outputs[i].ring, once ? AGENT_DATA_MAX : RING_BYTES) < 0) {
			process_free(p);
			return NULL;
		}
	}
	return p;
}

static int admit(const char *tag, struct error *err)
{
	int count = 0;

	list_for_each(struct process, p, &processes) {
		if (tag[0] && p->state == PROCESS_RUNNING && strcmp(p->tag, tag) == 0)
			return fail(err, -EEXIST, "process %d already has the tag \"%s\"", p->pid,
				    tag);
		count += !is_spent(p);
	}
	if (count >= PROCESSES_MAX)
		return fail(err, -EAGAIN, "the sandbox already runs %d commands", PROCESSES_MAX);
	return 0;
}

static int describe(struct process *p, const struct process_start *how, const struct context *c)
{
	struct process_msg m = { .type = PROCESS_INFO };
	char words[LOG_TEXT_MAX];
	size_t len = MIN(how->argv.len - 1, sizeof(words));

	memcpy(words, how->argv.data, len);
	for (size_t i = 0; i < len; i++)
		if (!words[i])
			words[i] = ' ';
	journal_say(LOG_EVENT, p->pid, "started as %s: %.*s", c->account.name, (int)len, words);
	m.info = (struct process_info){
		.pid = p->pid,
		.terminal = p->terminal,
		.started_ms = realtime_ms(),
		.argv = how->argv,
		.env = how->env,
	};
	memcpy(m.info.tag, p->tag, sizeof(m.info.tag));
	memcpy(m.info.user, c->account.name, sizeof(m.info.user));
	memcpy(m.info.cwd, c->cwd, sizeof(m.info.cwd));
	return process_msg_put(&p->info, &m);
}

static int launch(struct process *p, const struct process_start *how, const struct context *c,
		  struct error *err)
{
	int streams[STREAMS];
	int r = p->once ? 0 : cgroup_make(&p->cgroup, p->number, err);

	if (r < 0 || (r = spawn(how, c, p->cgroup.dir, streams, err)) < 0)
		return r;
	p->pid = r;
	p->feed_kind = terms_feed_kind(c->charter ? &c->charter->terms : NULL, p->terminal);
	p->input_fd = streams[0];
	for (int i = 0; i < OUTPUTS; i++)
		p->outputs[i].fd = streams[1 + i];
	/* With no memory for this, the command runs all the same, and is only left out of lists. */
	if (!p->once)
		describe(p, how, c);
	return 0;
}

static void take_hold(struct hold *h, struct process *p, bool reads)
{
	*h = (struct hold){ .process = p, .reads = reads };
	list_append(&p->holds, &h->node);
}

static void share_refusals(void)
{
	struct denials news;

	if (!refusals_take(&news))
		return;
	list_for_each(struct process, p, &processes)
		if (p->state != PROCESS_OVER)
			denials_merge(&p->denials, &news);
	denials_done(&news);
}

int process_start(struct hold *h, const struct process_start *how, const struct context *c,
		  bool once, struct error *err)
{
	int r = admit(how->tag, err);

	if (r < 0)
		return r;
	share_refusals();

	struct process *p = process_new(how, once);

	if (!p)
		return fail(err, -ENOMEM, "start the command: no memory");
	r = launch(p, how, c, err);
	if (r < 0)
		process_free(p);
	else
		take_hold(h, p, true);
	return r;
}

int process_start_service(struct hold *h, struct span argv, const struct context *c,
			  struct error *err)
{
	const struct process_start how = { .argv = argv, .streams = STREAMS_NO_INPUT };
	int r = process_start(h, &how, c, false, err);

	if (r < 0)
		return r;
	h->reads = false;
	h->process->service = true;
	buf_done(&h->process->info);
	for (int i = 0; i < OUTPUTS; i++)
		h->process->outputs[i].ring.max_size = AGENT_DATA_MAX;
	return 0;
}

int process_find(struct hold *h, const struct process_selector *which, struct error *err)
{
	struct process *found = NULL;

	list_for_each(struct process, p, &processes)
		if (!p->once && !p->service &&
		    (which->tag[0] ? strcmp(p->tag, which->tag) == 0 :
				     (uint32_t)p->pid == which->pid))
			found = p;
	if (!found && which->tag[0])
		return fail(err, -ESRCH, "there is no process with the tag \"%s\"", which->tag);
	if (!found)
		return fail(err, -ESRCH, "there is no process %u", which->pid);
	take_hold(h, found, false);
	return 0;
}

void process_release(struct hold *h)
{
	if (!h->process)
		return;
	list_remove(&h->node);
	if (h->process->once)
		process_free(h->process);
	h->process = NULL;
}

const struct process *process_after(uint64_t number)
{
	list_for_each(struct process, p, &processes)
		if (p->number > number && p->info.len > 0)
			return p;
	return NULL;
}

void process_signal(struct process *p, int signal)
{
	bool running = p->state == PROCESS_RUNNING;

	p->killed |= signal == SIGKILL;
	if (p->cgroup.dir >= 0 && (signal == SIGKILL || signal == SIGTERM || !running))
		cgroup_signal(&p->cgroup, signal);
	else if (running)
		kill(-p->pid, signal);
	/* Root can leave its cgroup. */
	if (running && signal == SIGKILL)
		kill(p->pid, SIGKILL);
}

static uint64_t bytes_written(const struct process *p)
{
	return p->outputs[0].ring.end + p->outputs[1].ring.end;
}

static void note_exit(struct process *p, int status)
{
	p->end.code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
	p->end.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	p->end.timed_out &= p->end.signal == SIGKILL;
	p->state = PROCESS_REAPED;
	/* This replaces the timeout, which so spares what the command has left in the background. */
	if (!p->once)
		p->deadline_ms = monotonic_ms() + (p->killed ? KILL_GRACE_MS : CHILDREN_GRACE_MS);
	p->bytes_at_exit = bytes_written(p);
	p->held_back = false;
	buf_done(&p->info);
	process_drop_input(p);
}

static void check_cgroup(struct process *p)
{
	uint64_t kills = cgroup_oom_kills(&p->cgroup);

	if (kills > p->oom_kills) {
		journal_say(LOG_WARNING, p->pid,
			    "out of memory: the kernel killed %llu of its processes",
			    (unsigned long long)(kills - p->oom_kills));
		p->oom_kills = kills;
		p->end.oom_killed |= p->state != PROCESS_OVER;
	}
	cgroup_remove(&p->cgroup);
}

void processes_reap(void)
{
	int status;
	pid_t pid;

	/* Orphans can die as fast as we reap them, so this takes a batch and asks to be called again. */
	for (int batch = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0; batch++) {
		list_for_each(struct process, p, &processes)
			if (p->pid == pid && p->state == PROCESS_RUNNING)
				note_exit(p, status);
		if (batch == PROCESSES_MAX) {
			kill(getpid(), SIGCHLD);
			break;
		}
	}
	/* The last process of a cgroup is an orphan, and so has just been reaped here. */
	list_for_each(struct process, p, &processes)
		if (p->state != PROCESS_RUNNING)
			check_cgroup(p);
}

static void finish(struct process *p)
{
	const struct process_end *end = &p->end;

	p->state = PROCESS_OVER;
	if (p->once)
		return;
	p->deadline_ms = monotonic_ms() + (p->service ? 0 : REMEMBERED_MS);
	if (end->timed_out)
		journal_say(LOG_WARNING, p->pid, "killed at its timeout");
	else if (end->signal)
		journal_say(LOG_EVENT, p->pid, "ended by signal %u", end->signal);
	else
		journal_say(LOG_EVENT, p->pid, "exited with code %u", end->code);
	journal_push();
}

static void advance(struct process *p)
{
	bool due = p->deadline_ms != NEVER && monotonic_ms() >= p->deadline_ms;

	process_take_events(p);
	if (p->state == PROCESS_RUNNING && due) {
		p->end.timed_out = !p->killed;
		p->deadline_ms = NEVER;
		process_signal(p, SIGKILL);
	}
	if (p->state == PROCESS_REAPED && due && p->held_back &&
	    bytes_written(p) - p->bytes_at_exit < CHILDREN_GRACE_BYTES) {
		p->deadline_ms = monotonic_ms() + CHILDREN_GRACE_MS;
		p->held_back = due = false;
	}
	if (p->state == PROCESS_REAPED &&
	    (p->once || due ||
	     (process_outputs_closed(p) && !(p->killed && process_populated(p))))) {
		p->state = PROCESS_DRAINING;
		p->deadline_ms = NEVER;
		process_cut_outputs(p);
	}
	if (p->state == PROCESS_DRAINING && process_drain(p))
		finish(p);
}

static bool can_forget(const struct process *p)
{
	return is_spent(p) && list_empty(&p->holds);
}

/* Forgets the one that ended first, which need not have started first. False if none is due. */
static bool forget_one(void)
{
	struct process *first = NULL;
	int count = 0;

	list_for_each(struct process, p, &processes) {
		if (!can_forget(p))
			continue;
		count++;
		if (!first || p->deadline_ms < first->deadline_ms)
			first = p;
	}
	if (!first || (count <= REMEMBERED_MAX && (count == 1 || !rings_crowded()) &&
		       monotonic_ms() < first->deadline_ms))
		return false;
	process_free(first);
	return true;
}

void processes_advance(void)
{
	/* After the reaping, so that a command has all that it may have seen before it is over. */
	share_refusals();
	list_for_each(struct process, p, &processes)
		if (p->polls)
			advance(p);
	while (forget_one())
		continue;
}

int processes_poll(struct pollfd polls[PROCESS_POLLS_MAX], int *timeout_ms)
{
	uint64_t due_ms = NEVER;
	int count = 0;

	list_for_each(struct process, p, &processes) {
		p->polls = is_spent(p) ? NULL : &polls[count];
		if (!p->polls)
			continue;
		count += STREAMS;

		uint64_t streams_ms = process_watch(p);

		due_ms = MIN(due_ms, streams_ms);
		if (p->state != PROCESS_OVER)
			due_ms = MIN(due_ms, p->deadline_ms);
	}
	if (due_ms != NEVER) {
		uint64_t now_ms = monotonic_ms();
		uint64_t most_ms = *timeout_ms < 0 ? INT_MAX : *timeout_ms;

		*timeout_ms = (int)MIN(due_ms - MIN(due_ms, now_ms), most_ms);
	}
	return count;
}

void processes_clear(void)
{
	list_for_each(struct process, p, &processes)
		process_free(p);
}
