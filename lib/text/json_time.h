/* Times as the APIs write them. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

/* RFC 3339, in UTC and to the millisecond. A new reference, or NULL when memory runs out. */
static inline json_t *json_time(uint64_t unix_ms)
{
	time_t seconds = (time_t)(unix_ms / 1000);
	char text[32] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	return json_sprintf("%s.%03uZ", text, (unsigned)(unix_ms % 1000));
}
