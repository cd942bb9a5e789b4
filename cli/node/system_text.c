#include "cli/node/system_text.h"

#include "cli/terminal/text.h"
#include "lib/update/system_status.h"

static void show_phase(const json_t *system)
{
	const char *phase = json_text(system, "phase");
	struct date_text left = text_duration((long long)json_count(system, "left_ms") / 1000);

	if (strcmp(phase, update_phase_names[UPDATE_WRITING]) == 0)
		show("Update:    one is being written");
	else if (strcmp(phase, update_phase_names[UPDATE_DRAINING]) == 0)
		show("Update:    draining, for at most %s more", left.text);
	else if (strcmp(phase, update_phase_names[UPDATE_ON_TRIAL]) == 0)
		show("Update:    this system is on trial, and has %s left to pass", left.text);
}

static void show_slots(const json_t *system)
{
	const json_t *running = json_object_get(system, "running");
	const json_t *other = json_object_get(system, "other");
	const json_t *last = json_object_get(system, "last_update");
	const char *outcome = json_text(last, "outcome"), *reason = json_text(last, "reason");

	if (running)
		show("Slot:      %s, with version %s, build %s", json_text(system, "slot"),
		     json_text(running, "version"), json_text(running, "build"));
	else
		show("Slot:      %s", json_text(system, "slot"));
	if (other)
		show("Other:     version %s, build %s, %s", json_text(other, "version"),
		     json_text(other, "build"),
		     json_flag(system, "other_was_in_use") ? "for `kiln node rollback`" :
							     "never confirmed");
	show_phase(system);
	if (last && strcmp(outcome, update_outcome_names[UPDATE_UNDECIDED]) != 0)
		show("Last:      the change to version %s was %s%s%s", json_text(last, "version"),
		     outcome, reason[0] ? ": " : "", reason);
}

void system_show(const json_t *node)
{
	if (json_object_get(node, "system"))
		show_slots(json_object_get(node, "system"));
	if (json_flag(node, "draining"))
		show("Drain:     %s; %llu paused by it",
		     json_flag(node, "drained") ? "nothing runs" : "in progress",
		     json_count(node, "to_resume"));
	else if (json_count(node, "to_resume") > 0)
		show("Drain:     over; %llu still to resume", json_count(node, "to_resume"));
}

const char *system_smt_text(const json_t *machine)
{
	/* As in /sys/devices/system/cpu/smt/control. */
	static const struct {
		const char *value, *words;
	} states[] = {
		{ "on", "SMT on" },
		{ "off", "SMT off" },
		{ "forceoff", "SMT forced off" },
		{ "notsupported", "no SMT" },
		{ "notimplemented", "SMT beyond its kernel's control" },
	};

	for (size_t i = 0; i < ARRAY_LEN(states); i++)
		if (strcmp(json_text(machine, "smt"), states[i].value) == 0)
			return states[i].words;
	return "SMT unknown";
}
