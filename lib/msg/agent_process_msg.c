#include "lib/msg/agent_process_msg.h"

#include <signal.h>

/* The end of the year 9999. */
#define TIME_MAX_MS 253402300799999ULL

static void offset_fields(struct wire *w, uint64_t offsets[OUTPUTS])
{
	for (int i = 0; i < OUTPUTS; i++)
		wire_bounded(w, &offsets[i], PROCESS_OFFSET_MAX);
}

static void argv_fields(struct wire *w, struct span *argv)
{
	wire_strings(w, argv, AGENT_STRINGS_MAX);
	wire_check(w, w->error || argv->len > 0);
}

static void size_fields(struct wire *w, struct terminal_size *size)
{
	wire_u16(w, &size->cols);
	wire_u16(w, &size->rows);
}

static void selector_fields(struct wire *w, struct process_selector *which)
{
	wire_u32(w, &which->pid);
	WIRE_TEXT(w, which->tag);
}

static void start_fields(struct wire *w, struct process_start *start)
{
	argv_fields(w, &start->argv);
	wire_strings(w, &start->collect, AGENT_STRINGS_MAX);
	wire_strings(w, &start->env, AGENT_STRINGS_MAX);
	WIRE_TEXT(w, start->cwd);
	WIRE_TEXT(w, start->tag);
	wire_bounded(w, &start->timeout_ms, PROCESS_TIMEOUT_MAX_MS);
	wire_count(w, &start->streams, STREAMS_KINDS - 1);
	size_fields(w, &start->size);
	wire_bool(w, &start->tied);
}

static void info_fields(struct wire *w, struct process_info *info)
{
	wire_count(w, &info->pid, PROCESS_PID_MAX);
	wire_bool(w, &info->terminal);
	wire_bounded(w, &info->started_ms, TIME_MAX_MS);
	WIRE_TEXT(w, info->tag);
	WIRE_TEXT(w, info->user);
	WIRE_TEXT(w, info->cwd);
	argv_fields(w, &info->argv);
	wire_strings(w, &info->env, AGENT_STRINGS_MAX);
}

void process_msg_fields(struct wire *w, void *message)
{
	struct process_msg *m = message;

	wire_count(w, &m->type, PROCESS_MSG_TYPES - 1);
	switch (m->type) {
	case PROCESS_START:
		start_fields(w, &m->start);
		break;
	case PROCESS_ATTACH:
		selector_fields(w, &m->attach.which);
		wire_bool(w, &m->attach.resume);
		offset_fields(w, m->attach.offsets);
		break;
	case PROCESS_SELECT:
		selector_fields(w, &m->select);
		break;
	case PROCESS_RESIZE:
		size_fields(w, &m->size);
		break;
	case PROCESS_SIGNAL:
		wire_count(w, &m->signal, NSIG - 1);
		break;
	case PROCESS_PASSED:
		offset_fields(w, m->passed);
		break;
	case PROCESS_STARTED:
		wire_count(w, &m->started.pid, PROCESS_PID_MAX);
		wire_bool(w, &m->started.terminal);
		offset_fields(w, m->started.offsets);
		break;
	case PROCESS_ENDED:
		wire_count(w, &m->end.code, 255);
		wire_count(w, &m->end.signal, NSIG - 1);
		wire_bool(w, &m->end.timed_out);
		wire_bool(w, &m->end.oom_killed);
		break;
	case PROCESS_INFO:
		info_fields(w, &m->info);
		break;
	default:
		break;
	}
}
