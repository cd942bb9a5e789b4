#include "lib/text/time_text.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <time.h>

#include "lib/util.h"

#define DIGITS "0123456789"

/* Takes exactly that many digits, and then one of the marks unless there are none. -1 if it cannot. */
static int take_number(const char **text, size_t digits, int max, const char *marks)
{
	int number = 0;

	if (strspn(*text, DIGITS) != digits)
		return -1;
	while (digits-- > 0)
		number = number * 10 + (*(*text)++ - '0');
	if (marks && strspn(*text, marks) == 0)
		return -1;
	*text += marks != NULL;
	return number <= max ? number : -1;
}

static int take_fraction_ms(const char **text)
{
	bool more = false;
	int ms = 0;

	if (**text != '.')
		return 0;
	if (!isdigit((uint8_t)*++*text))
		return -1;
	for (int worth = 100; isdigit((uint8_t)**text); worth /= 10, ++*text) {
		ms += worth * (**text - '0');
		more = more || (worth == 0 && **text != '0');
	}
	return ms + more;
}

/* A "+" that was not escaped in a query has become a space. */
static int read_offset(const char *text, int *offset_s)
{
	char sign = text[0];

	*offset_s = 0;
	if (!sign || !strchr("Zz+ -", *text++))
		return -EINVAL;
	if (toupper(sign) != 'Z') {
		int hours = take_number(&text, 2, 23, ":");
		int minutes = take_number(&text, 2, 59, NULL);

		if (hours < 0 || minutes < 0)
			return -EINVAL;
		*offset_s = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
	}
	return *text ? -EINVAL : 0;
}

int time_read(const char *text, uint64_t *unix_ms)
{
	int year = take_number(&text, 4, 9999, "-");
	int month = take_number(&text, 2, 12, "-");
	int day = take_number(&text, 2, 31, "Tt ");
	int hour = take_number(&text, 2, 23, ":");
	int minute = take_number(&text, 2, 59, ":");
	int second = take_number(&text, 2, 60, NULL);
	int ms = take_fraction_ms(&text), offset_s;

	if (year < 0 || month < 1 || day < 1 || hour < 0 || minute < 0 || second < 0 || ms < 0 ||
	    read_offset(text, &offset_s) < 0)
		return -EINVAL;

	struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	int in_day_s = hour * 3600 + minute * 60 + second - offset_s;
	int64_t total_ms = ((int64_t)timegm(&date) + in_day_s) * 1000 + ms;

	/* A day that its month lacks has been carried into the next. */
	if (date.tm_mday != day)
		return -EINVAL;
	*unix_ms = MAX(total_ms, 0);
	return 0;
}
