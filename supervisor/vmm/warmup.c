#include "supervisor/vmm/warmup.h"

#include <stdio.h>
#include <sys/random.h>

#include "lib/clock.h"
#include "lib/script.h"

void warmup_init_rehearsal(struct warmup *w, const struct vmm_msg *start)
{
	*w = (struct warmup){ .sandbox = start->start.sandbox };
	w->scripts[WARMUP_REHEARSE] = cursor_of(start->start.spec.rehearse);
}

void warmup_init(struct warmup *w, const struct vmm_msg *start)
{
	const struct sandbox_spec *spec = &start->start.spec;

	warmup_init_rehearsal(w, start);
	w->hurry = !start->start.rehearse;
	w->baking = start->start.mode == VMM_BAKE;
	if (start->start.mode != VMM_RESTORE) {
		w->scripts[WARMUP_SETUP] = cursor_of(spec->setup);
		w->scripts[WARMUP_PREPARE] = cursor_of(spec->prepare);
	}
	if (!w->baking)
		w->scripts[WARMUP_CLONE] = cursor_of(spec->prepare);
}

int warmup_put_clock(struct buf *out)
{
	struct agent_msg m;

	m.type = AGENT_CLOCK;
	m.realtime_ns = clock_ns(CLOCK_REALTIME);
	return agent_put(out, &m);
}

int warmup_put_seed(struct buf *out, enum agent_msg_type type, const char *sandbox)
{
	struct agent_msg m = { .type = type };

	if (getrandom(m.seed.entropy, sizeof(m.seed.entropy), 0) < 0 ||
	    getrandom(m.seed.machine_id, sizeof(m.seed.machine_id), 0) < 0)
		return -errno;
	snprintf(m.seed.hostname, sizeof(m.seed.hostname), "%s", sandbox);
	return agent_put(out, &m);
}

/* Moves one request from the script to out. */
static int put_scripted(struct warmup *w, struct cursor *script, struct buf *out)
{
	struct agent_msg m;
	int r;

	do {
		const uint8_t *frame = script->at;

		if (script_next(script, &m) <= 0)
			return -EBADMSG;
		if (m.type == AGENT_EXEC)
			snprintf(w->command, sizeof(w->command), "%s",
				 (const char *)m.exec.argv.data);
		w->starting = m.type == AGENT_SERVICE;
		r = buf_put(out, frame, script->at - frame);
	} while (r == 0 && m.type != AGENT_SETUP && m.type != AGENT_END && !w->starting);
	w->complaint[0] = '\0';
	return r;
}

static bool is_for_step(const struct warmup *w, const struct agent_msg *m)
{
	if (m->type == AGENT_SERVICE)
		return m->service.per_clone == (w->step == WARMUP_CLONE);
	return w->baking;
}

/* Two steps share the script prepare, and each passes over what is not for it. */
static void pass_over(struct warmup *w)
{
	struct cursor rest = w->scripts[w->step];
	struct agent_msg m;

	while (script_next(&rest, &m) > 0 && !is_for_step(w, &m))
		w->scripts[w->step] = rest;
}

static bool step_has_more(struct warmup *w)
{
	if (w->step == WARMUP_REHEARSE && w->hurry)
		return false;
	if (w->step == WARMUP_PREPARE || w->step == WARMUP_CLONE)
		pass_over(w);
	return w->step == WARMUP_SEED || w->scripts[w->step].left > 0;
}

static int put_next(struct warmup *w, struct buf *out)
{
	while (w->step < WARMUP_DONE && !step_has_more(w))
		w->step++;
	if (w->step == WARMUP_DONE)
		return 0;
	w->waiting = true;

	/* A tenant's request will start with the clock too, so that path is rehearsed as well. */
	int r = warmup_put_clock(out);

	/* So may terms (guest/agent/confine/drill.h). Once is enough. */
	if (r == 0 && w->step == WARMUP_REHEARSE && !w->has_drilled) {
		w->has_drilled = true;
		r = agent_put(out, &(struct agent_msg){ .type = AGENT_TERMS });
	}
	if (r < 0)
		return r;
	return w->step == WARMUP_SEED ? warmup_put_seed(out, AGENT_SEED, w->sandbox) :
					put_scripted(w, &w->scripts[w->step], out);
}

static int take_answer(struct warmup *w, const struct agent_msg *m, struct error *err)
{
	bool running = w->waiting && w->step >= WARMUP_PREPARE && !w->starting;
	size_t said = strlen(w->complaint);

	if (m->type == AGENT_FAILED)
		return fail(err, -EIO, "%s%s",
			    w->starting ? "" : "the agent failed: ", m->problem.text);
	if (w->waiting && w->step == WARMUP_SETUP && m->type == AGENT_HELLO) {
		w->waiting = false;
		if (m->version != AGENT_VERSION)
			return fail(err, -EPROTO, "the agent speaks version %u", m->version);
	} else if (w->waiting && w->step != WARMUP_SETUP && m->type == AGENT_DONE) {
		w->waiting = false;
		if (w->step == WARMUP_SEED)
			w->step++;
	} else if (running && m->type == AGENT_STDERR) {
		snprintf(w->complaint + said, sizeof(w->complaint) - said, "%.*s", (int)m->data.len,
			 (const char *)m->data.data);
	} else if (running && m->type == AGENT_OOM) {
		snprintf(w->complaint + said, sizeof(w->complaint) - said, "(out of memory)");
	} else if (running && m->type == AGENT_EXIT) {
		if (m->exit.code || m->exit.signal)
			return fail(err, -EIO, "the template's command %s ended with %s %u: %s",
				    w->command, m->exit.signal ? "signal" : "status",
				    m->exit.signal ? m->exit.signal : m->exit.code, w->complaint);
	} else if (!running || (m->type != AGENT_STDOUT && m->type != AGENT_DENIED)) {
		return fail(err, -EPROTO, "the agent spoke out of turn");
	}
	return 0;
}

int warmup_advance(struct warmup *w, struct buf *in, struct buf *out, struct error *err)
{
	struct agent_msg m;
	int len;

	while ((len = agent_take(buf_span(in), &m)) > 0) {
		int r = take_answer(w, &m, err);

		if (r < 0)
			return r;
		buf_drop(in, len);
	}
	if (len < 0)
		return fail(err, len, "the agent sent a bad frame");

	int r = w->waiting ? 0 : put_next(w, out);

	if (r < 0)
		return fail(err, r, "make a request to the agent: %s", strerror(-r));
	return w->step == WARMUP_DONE;
}
