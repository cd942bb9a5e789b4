#include "lib/msg/policy_msg.h"

void policy_source_fields(struct wire *w, void *message)
{
	struct policy_source *source = message;

	WIRE_TEXT(w, source->tenant);
	wire_bool(w, &source->exists);
	policy_field(w, &source->policy);
	wire_span(w, &source->text, POLICY_TEXT_MAX);
}

void policy_request_fields(struct wire *w, void *message)
{
	struct policy_request *q = message;

	wire_count(w, &q->action, POLICY_ACTIONS - 1);
	policy_source_fields(w, &q->source);
	WIRE_TEXT(w, q->sandbox);
	WIRE_TEXT(w, q->name);
	wire_count(w, &q->named, NAMED_VOLUME_WRITE);
	deed_fields(w, &q->deed);
}

void explanation_fields(struct wire *w, void *message)
{
	struct explanation *e = message;

	ruling_fields(w, &e->ruling);
	wire_count(w, &e->count, LEVELS_MAX);
	for (uint32_t i = 0; i < e->count; i++) {
		level_fields(w, &e->levels[i].level);
		ruling_fields(w, &e->levels[i].ruling);
	}
}
