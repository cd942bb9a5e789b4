#include "lib/config/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/util.h"

#define DIGITS_MAX 24
#define SPELLINGS_MAX 5

struct unit {
	enum units kind;
	uint64_t factor;
	const char *spellings[SPELLINGS_MAX]; /* the first is the one that we write */
};

/* Within a kind, largest first. */
static const struct unit table[] = {
	{ UNITS_COUNT, 1, { "" } },
	{ UNITS_BYTES, 1024 * GIB, { "T", "Ti", "TB", "TiB" } },
	{ UNITS_BYTES, GIB, { "G", "Gi", "GB", "GiB" } },
	{ UNITS_BYTES, MIB, { "M", "Mi", "MB", "MiB" } },
	{ UNITS_BYTES, KIB, { "K", "Ki", "KB", "KiB" } },
	{ UNITS_BYTES, 1, { "B" } },
	{ UNITS_MS, DAY_MS, { "d", "day", "days" } },
	{ UNITS_MS, 3600000, { "h", "hour", "hours" } },
	{ UNITS_MS, 60000, { "m", "min", "minute", "minutes" } },
	{ UNITS_MS, 1000, { "s", "sec", "secs", "second", "seconds" } },
	{ UNITS_MS, 1, { "ms" } },
};

static uint64_t factor_of(enum units kind, const char *name)
{
	for (const struct unit *unit = table; unit < table + ARRAY_LEN(table); unit++) {
		for (size_t i = 0; unit->kind == kind && i < SPELLINGS_MAX && unit->spellings[i];
		     i++) {
			if (strcasecmp(name, unit->spellings[i]) == 0)
				return unit->factor;
		}
	}
	return 0;
}

int units_parse(enum units units, const char *text, uint64_t *value)
{
	unsigned __int128 number = 0, divisor = 1;
	bool in_fraction = false;
	size_t digits = 0;

	for (;; text++) {
		if (*text == '.' && !in_fraction && units != UNITS_COUNT) {
			in_fraction = true;
			continue;
		}
		if (!isdigit((unsigned char)*text))
			break;
		if (++digits > DIGITS_MAX)
			return -ERANGE;
		number = number * 10 + (*text - '0');
		divisor *= in_fraction ? 10 : 1;
	}
	text += strspn(text, " \t");

	uint64_t factor = factor_of(units, text);

	if (digits == 0 || (factor == 0 && *text))
		return -EINVAL;
	if (factor == 0 && number > 0)
		return -ENODATA;
	/* Under 2^80 times 2^40, so this does not wrap. */
	number = (number * factor + divisor - 1) / divisor;
	if (number > UINT64_MAX)
		return -ERANGE;
	*value = (uint64_t)number;
	return 0;
}

struct units_text units_text(enum units units, uint64_t value)
{
	struct units_text out = { "0" };

	for (const struct unit *unit = table; value > 0 && unit < table + ARRAY_LEN(table);
	     unit++) {
		if (unit->kind == UNITS_MS && unit->factor == DAY_MS && value <= 7 * DAY_MS)
			continue;
		if (unit->kind == units && value % unit->factor == 0) {
			snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", value / unit->factor,
				 unit->spellings[0]);
			break;
		}
	}
	return out;
}
