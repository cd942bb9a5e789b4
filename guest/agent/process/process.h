/*
 * The guest's commands. Each keeps its latest output, and lives whether or not a connection holds it.
 * One that has ended is remembered for a while. All of this is the main thread's.
 */
#pragma once

#include <poll.h>

#include "guest/agent/process/cgroup.h"
#include "guest/agent/process/spawn.h"
#include "guest/agent/ring.h"
#include "lib/denials.h"
#include "lib/list.h"

#define PROCESS_POLLS_MAX (PROCESSES_MAX * STREAMS)

enum process_state {
	PROCESS_RUNNING,
	PROCESS_REAPED,	  /* its children have a moment to finish what they write */
	PROCESS_DRAINING, /* only what had been written by then still counts */
	PROCESS_OVER,	  /* what its children write from now on goes to the journal alone */
};

struct process {
	struct list node;
	struct list holds;
	uint64_t number; /* counts up */
	pid_t pid;
	enum process_state state;
	uint64_t deadline_ms; /* of this state */
	uint64_t stall_ms;    /* when readers that keep another waiting are dropped */
	bool once;	      /* a run's: it has no cgroup, and ends with its hold */
	bool service;	      /* a template's: no client finds it, and its rings keep the latest */
	bool terminal, killed;
	uint32_t feed_kind; /* as in lib/policy/terms.h */
	bool held_back;	    /* by a reader, since the children's moment began */
	uint64_t bytes_at_exit;
	struct process_end end;
	struct cgroup cgroup;
	uint64_t oom_kills;
	struct denials denials; /* of the whole sandbox, while it ran */
	char tag[PROCESS_TAG_SIZE];
	struct buf info; /* its INFO frame, while it runs */
	struct pollfd *polls;

	int input_fd;
	struct buf input; /* not yet taken by the pipe */
	bool input_ended;
	struct output {
		int fd;
		struct ring ring;
		size_t left; /* while it drains */
		uint64_t passed;
	} outputs[OUTPUTS];
};

/* A connection's use of a process. A reader holds the command back rather than miss output. */
struct hold {
	struct list node;
	struct process *process; /* NULL if there is none */
	bool reads;
	bool outrun; /* it no longer reads, as it kept another reader waiting */
	uint64_t offsets[OUTPUTS];
};

/*
 * Starts it, with h as a reader. Of how, the environment is only for show, and the directory unused:
 * both come from c.
 */
int process_start(struct hold *h, const struct process_start *how, const struct context *c,
		  bool once, struct error *err);
/* The same for a service, which h holds without reading. */
int process_start_service(struct hold *h, struct span argv, const struct context *c,
			  struct error *err);
/* Makes h hold the latest one that fits, without reading. */
int process_find(struct hold *h, const struct process_selector *which, struct error *err);
/* Copes with a hold that has no process. */
void process_release(struct hold *h);
/* The first after that number that runs and is no run's, or NULL. */
const struct process *process_after(uint64_t number);

/* Only while p->input is empty. Once the command has closed its end, input is dropped. */
int process_write(struct process *p, struct span bytes);
/* Closes the input once it is all written. A terminal's stays open. */
void process_end_input(struct process *p);
/* The same, but a terminal is hung up. */
void process_hang_up(struct process *p);
/* SIGKILL and SIGTERM reach all that it has started; the others, its process group. */
void process_signal(struct process *p, int signal);
/* Whether it, or anything that it started, still runs. */
bool process_populated(const struct process *p);

/* Says what to wait for. Returns how many it has filled in, and may shorten the timeout (or -1). */
int processes_poll(struct pollfd polls[PROCESS_POLLS_MAX], int *timeout_ms);
/* After SIGCHLD. It reaps every child of ours. */
void processes_reap(void);
/* Does what those events and the time allow. Every hold's owner should have a turn afterwards. */
void processes_advance(void);
/* Kills and forgets them all. None may be held. */
void processes_clear(void);
