#include "lib/msg/outcome_msg.h"

void outcome_fields(struct wire *w, void *message)
{
	struct outcome *o = message;

	wire_u64(w, &o->ask_id);
	WIRE_TEXT(w, o->sandbox);
	wire_bool(w, &o->is_run);
	wire_count(w, &o->action, SANDBOX_ACTIONS - 1);
	wire_count(w, &o->kind, OUTCOME_KINDS - 1);
	WIRE_TEXT(w, o->reason);
	WIRE_TEXT(w, o->detail);
	wire_bounded(w, &o->duration_ms, INT64_MAX);
	wire_bounded(w, &o->bytes, INT64_MAX);
	wire_u32(w, &o->pid);
	wire_bool(w, &o->ended);
	wire_u32(w, &o->end.code);
	wire_u32(w, &o->end.signal);
	wire_bool(w, &o->end.timed_out);
	wire_bool(w, &o->end.oom_killed);
	wire_span(w, &o->output, OUTCOME_OUTPUT_MAX);
}

const char *outcome_kind_name(enum outcome_kind kind)
{
	static const char *const kinds[OUTCOME_KINDS] = {
		[OUTCOME_DONE] = "done",
		[OUTCOME_FAILED] = "failed",
		[OUTCOME_REFUSED] = "refused",
		[OUTCOME_LEFT] = "left",
	};

	return kinds[kind];
}
