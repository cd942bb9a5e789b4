#include "lib/msg/holding_msg.h"

const char *const transit_stage_names[TRANSIT_STAGES] = {
	[TRANSIT_NONE] = "settled",
	[TRANSIT_LEAVING] = "leaving",
	[TRANSIT_LEFT] = "left",
	[TRANSIT_ARRIVING] = "arriving",
};

void holding_fields(struct wire *w, void *message)
{
	struct holding *h = message;

	wire_count(w, &h->kind, ITEM_TEMPLATE);
	WIRE_TEXT(w, h->tenant);
	stored_fields(w, &h->stored);
	transit_fields(w, &h->transit);
	WIRE_TEXT(w, h->stamp);
	wire_bounded(w, &h->resume_ms, SANDBOX_LIFE_MAX_MS);
	wire_count(w, &h->volume_count, BAYS);
	for (uint32_t i = 0; i < h->volume_count; i++)
		WIRE_TEXT(w, h->volumes[i]);
}
