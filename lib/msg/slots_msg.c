#include "lib/msg/slots_msg.h"

static void slot_field(struct wire *w, char name[2])
{
	wire_text(w, name, 2);
	wire_check(w, w->error || strchr("ab", name[0]));
}

static void choice_fields(struct wire *w, struct boot_choice *choice)
{
	slot_field(w, choice->slot);
	slot_field(w, choice->try);
	wire_count(w, &choice->trial_s, UPDATE_WAIT_MAX_S);
	wire_u32(w, &choice->templates);
	wire_bool(w, &choice->other_was_in_use);
	update_attempt_fields(w, &choice->last);
}

static void paths_fields(struct wire *w, struct slots_paths *paths)
{
	WIRE_TEXT(w, paths->boot);
	for (size_t i = 0; i < SYSTEM_SLOTS; i++)
		WIRE_TEXT(w, paths->system[i]);
}

void slots_fields(struct wire *w, struct slots *slots)
{
	paths_fields(w, &slots->paths);
	for (size_t i = 0; i < SYSTEM_SLOTS; i++)
		release_fields(w, &slots->releases[i]);
	choice_fields(w, &slots->choice);
}

void slots_order_fields(struct wire *w, void *message)
{
	struct slots_order *order = message;

	paths_fields(w, &order->paths);
	choice_fields(w, &order->choice);
	wire_check(w, w->error || order->choice.slot[0]);
	wire_bool(w, &order->fill);
	wire_bool(w, &order->migrate);
}
