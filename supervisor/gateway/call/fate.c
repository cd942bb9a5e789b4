#include "supervisor/gateway/call/fate.h"

#include <stdio.h>
#include <sys/socket.h>

#include "supervisor/gateway/limits.h"

static struct list fates = { &fates, &fates };

void fate_watch(struct fate *f, const char *sandbox, int stream)
{
	fate_forget(f);
	snprintf(f->sandbox, sizeof(f->sandbox), "%s", sandbox);
	f->stream = stream;
	f->watched = true;
	list_append(&fates, &f->node);
}

void fate_forget(struct fate *f)
{
	if (f->watched)
		list_remove(&f->node);
	if (f->timer)
		uv_timer_stop(f->timer);
	f->watched = f->told = f->unkept = f->orphaned = false;
	f->why[0] = '\0';
	f->timer = NULL;
}

bool fate_await(struct fate *f, uv_timer_t *timer, uv_timer_cb then)
{
	if (!f->watched || f->told || limits.fate_ms == 0)
		return false;
	f->timer = timer;
	f->then = then;
	uv_timer_start(timer, then, limits.fate_ms, 0);
	return true;
}

void fate_problem(const struct fate *f, const char *otherwise, struct problem *problem)
{
	if (f->orphaned)
		problem_set(problem, PROBLEM_NOT_READY,
			    "the node's broker restarted; no sandbox was made");
	else if (f->why[0])
		problem_set(problem, PROBLEM_SANDBOX_FAILED, "the sandbox ended: %s", f->why);
	else
		problem_set(problem, PROBLEM_SANDBOX_FAILED, "%s", otherwise);
}

static void tell(struct fate *f)
{
	f->told = true;
	if (f->timer)
		uv_timer_start(f->timer, f->then, 0, 0);
	/* A vmm that is stuck in the kernel cannot close its end. What it has sent can still be read. */
	else if (f->why[0] || f->orphaned)
		shutdown(f->stream, SHUT_RD);
}

void fates_hear(const char *sandbox, const char *why)
{
	list_for_each(struct fate, f, &fates) {
		if (f->told || strcmp(f->sandbox, sandbox) != 0)
			continue;
		snprintf(f->why, sizeof(f->why), "%s", why);
		tell(f);
	}
}

void fates_lose_broker(void)
{
	list_for_each(struct fate, f, &fates) {
		if (f->told || !f->unkept)
			continue;
		f->orphaned = true;
		tell(f);
	}
}
