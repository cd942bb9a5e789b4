/* What holds for any bytes that an archive gives as its record. */
#pragma once

#include <assert.h>

#include "supervisor/broker/storage/travel.h"

/* Returns whether they would be imported. */
static inline bool check_record(struct span bytes)
{
	cleanup_record struct record first = { .kind = 0 }, second = { .kind = 0 };
	struct refusal why;
	struct error err;
	struct span again;

	if (record_parse(bytes, "acme", &first, &err) < 0 || !travel_vet(&first, &why))
		return false;
	assert(!first.sandbox || strcmp(first.sandbox->record.tenant, "acme") == 0);
	assert(travel_strip(&first, &why));
	if (!record_encode(&first, &again, &why))
		return false;
	assert(again.len <= bytes.len && record_parse(again, "acme", &second, &err) == 0);
	assert(travel_vet(&second, &why) && !second.token[0]);
	assert(!second.sandbox || !second.sandbox->record.access_token[0]);
	return true;
}
