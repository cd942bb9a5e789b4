#include "supervisor/core/lock.h"

#include "lib/log.h"
#include "lib/msg/admin.h"
#include "supervisor/core/boot.h"
#include "supervisor/core/configure.h"
#include "supervisor/core/core.h"

#define WRONG_FIRST_MS 1000
#define WRONG_MAX_MS 30000

static struct {
	bool running;
	struct core_msg request;
	struct backoff wrong;
	struct job job; /* for a state that is mounted */
} attempt;

static void end_attempt(const struct state_answer *answer)
{
	const struct peer *peer = &attempt.request.admin.peer;

	attempt.running = core.state.unlocking = false;
	if (answer && answer->wrong_key) {
		backoff_fail(&attempt.wrong, WRONG_FIRST_MS, WRONG_MAX_MS);
		log_line("operator \"%.64s\" (serial %s) gave a wrong key for the state",
			 peer->name, peer->serial);
		attempt.request.type = CORE_WRONG_KEY;
		service_send(&core.broker, &attempt.request, NULL);
	} else if (answer && !answer->locked) {
		attempt.wrong.failures = 0;
	}
}

void lock_note(const struct state_answer *answer)
{
	const struct peer *peer = &attempt.request.admin.peer;

	if (answer) {
		if (answer->locked && !core.state.locked)
			log_line(
				"locked: %s",
				answer->needs_first_key ?
					"the state is to be encrypted; `kiln node unlock --first` gives it a key" :
					"the state is encrypted; `kiln node unlock` opens it");
		if (attempt.running && answer->disks > 0 && !answer->locked)
			log_line("operator \"%.64s\" (serial %s) unlocked the state", peer->name,
				 peer->serial);
		core.state.encrypted = answer->encrypted;
		core.state.locked = answer->locked;
		core.state.needs_first_key = answer->needs_first_key;
	}
	if (attempt.running)
		end_attempt(answer);
	core.changed = true;
}

static void on_checked(struct job *job, struct buf *output, const struct error *err)
{
	struct state_answer answer;
	bool answered = output && wire_decode(state_answer_fields, &answer, buf_span(output)) == 0;

	(void)job;
	if (!output)
		log_line("check the state's key: %s", err->text);
	end_attempt(answered ? &answer : NULL);
}

static void check_or_change(int stream)
{
	struct jail jail = boot_disks_jail("key");

	jail.fds[DISKS_FD_STREAM] = stream;
	attempt.job.output_max = DISKS_ANSWER_MAX;
	attempt.job.done = on_checked;
	job_start(&attempt.job, &jail);
}

/* Returns ADMIN_DONE if nothing is in the way. */
static enum admin_outcome obstacle(struct error *why)
{
	const char *problem = core.no_disk.text[0] ? core.no_disk.text : core.unfit.text;
	uint64_t now_ms = monotonic_ms();

	if (attempt.running)
		return fail(why, ADMIN_TOO_OFTEN, "the node is still at work on an earlier key");
	if (now_ms < attempt.wrong.until_ms)
		return fail(why, ADMIN_TOO_OFTEN,
			    "after a wrong key, the node takes no other for %llu s",
			    (attempt.wrong.until_ms - now_ms + 999ULL) / 1000);
	if (core.state.disks > 0 && !core.state.encrypted)
		return fail(why, ADMIN_CONFLICT, "the node's state is not encrypted");
	if (core.state.disks == 0 && !core.state.locked && problem[0])
		return fail(why, ADMIN_CONFLICT, "the node has no state to unlock: %s", problem);
	if (core.state.disks == 0 && (!core.state.locked || configure_is_busy()))
		return fail(why, ADMIN_UNAVAILABLE, "the node is still looking at its disks");
	return ADMIN_DONE;
}

void lock_serve(const struct core_msg *m, int stream)
{
	struct error why;
	enum admin_outcome outcome = obstacle(&why);

	if (outcome == ADMIN_DONE && core.state.locked && m->admin.action != ADMIN_UNLOCK)
		outcome = fail(&why, ADMIN_CONFLICT, "unlock the node before you change its key");
	if (outcome != ADMIN_DONE) {
		admin_reply_send(stream, outcome, span_text(why.text));
		return;
	}
	attempt.running = true;
	attempt.request = *m;
	if (core.state.locked) {
		core.state.unlocking = core.changed = true;
		configure_unlock(stream);
	} else {
		check_or_change(stream);
	}
}
