#include "lib/update/system_status.h"

#include "lib/util.h"

const char *const update_phase_names[UPDATE_PHASES] = {
	[UPDATE_IDLE] = "idle",
	[UPDATE_WRITING] = "writing",
	[UPDATE_DRAINING] = "draining",
	[UPDATE_ON_TRIAL] = "on_trial",
};

const char *const update_outcome_names[UPDATE_OUTCOMES] = {
	[UPDATE_UNDECIDED] = "undecided",
	[UPDATE_CONFIRMED] = "confirmed",
	[UPDATE_REVERTED] = "reverted",
	[UPDATE_ABANDONED] = "abandoned",
};

/* Core puts these into JSON and into GRUB's variables as they are. */
static void plain_field(struct wire *w, char *text, size_t size, const char *alphabet)
{
	wire_text(w, text, size);
	wire_check(w, w->error || !text[strspn(text, alphabet)]);
}

void release_fields(struct wire *w, void *message)
{
	struct release *release = message;

	plain_field(w, release->version, sizeof(release->version), "0123456789.");
	plain_field(w, release->build, sizeof(release->build), "0123456789abcdef");
	wire_u32(w, &release->oldest_format);
	wire_u32(w, &release->newest_format);
}

void update_attempt_fields(struct wire *w, struct update_attempt *attempt)
{
	wire_u32(w, &attempt->number);
	wire_count(w, &attempt->outcome, UPDATE_OUTCOMES - 1);
	plain_field(w, attempt->version, sizeof(attempt->version), "0123456789.");
	WIRE_TEXT(w, attempt->why);
}

void system_status_fields(struct wire *w, struct system_status *status)
{
	plain_field(w, status->slot, sizeof(status->slot), "ab");
	wire_count(w, &status->phase, UPDATE_PHASES - 1);
	wire_u64(w, &status->left_ms);
	release_fields(w, &status->running);
	release_fields(w, &status->other);
	wire_bool(w, &status->other_was_in_use);
	update_attempt_fields(w, &status->last);
}

void update_order_fields(struct wire *w, struct update_order *order)
{
	wire_bool(w, &order->back);
	wire_bool(w, &order->force);
	wire_count(w, &order->drain_s, UPDATE_WAIT_MAX_S);
	wire_count(w, &order->trial_s, UPDATE_WAIT_MAX_S);
}

void drain_progress_fields(struct wire *w, struct drain_progress *progress)
{
	wire_bool(w, &progress->listed);
	wire_u32(w, &progress->running);
	wire_u32(w, &progress->stuck);
}
