#include "lib/msg/disks_msg.h"

void survey_fields(struct wire *w, void *message)
{
	struct survey *survey = message;

	WIRE_TEXT(w, survey->problem);
	WIRE_TEXT(w, survey->identity);
	wire_count(w, &survey->source, CONFIG_SOURCES - 1);
	wire_span(w, &survey->config, CONFIG_BYTES_MAX + 1);
	slots_fields(w, &survey->slots);
}

void state_answer_fields(struct wire *w, void *message)
{
	struct state_answer *answer = message;

	WIRE_TEXT(w, answer->problem);
	WIRE_TEXT(w, answer->warning);
	wire_u32(w, &answer->disks);
	wire_bool(w, &answer->encrypted);
	wire_bool(w, &answer->locked);
	wire_bool(w, &answer->needs_first_key);
	wire_bool(w, &answer->wrong_key);
}
