#include "lib/policy/terms.h"

void terms_fields(struct wire *w, void *message)
{
	struct terms *t = message;

	wire_bool(w, &t->pinned);
	wire_bool(w, &t->approved);
	wire_strings(w, &t->argv, TERMS_BYTES_MAX);
	wire_strings(w, &t->passed, TERMS_BYTES_MAX);
	wire_strings(w, &t->variables, TERMS_BYTES_MAX);
	wire_count(w, &t->feeds, FEEDS_ALL);
	WIRE_TEXT(w, t->feeds_rule);
	wire_count(w, &t->layer_count, TERMS_LAYERS_MAX);
	for (uint32_t i = 0; !w->error && i < t->layer_count; i++)
		for (int access = 0; access < ACCESSES; access++)
			wire_strings(w, &t->layers[i].paths[access], TERMS_BYTES_MAX);
}

uint32_t terms_feed_kind(const struct terms *t, bool terminal)
{
	if (!t || !t->pinned)
		return FEEDS_UNPINNED;
	if (t->approved)
		return terminal ? FEEDS_APPROVED_TERMINAL : 0;
	return terminal ? FEEDS_TERMINAL : FEEDS_PIPE;
}
