#include "cli/terminal/text.h"

#include <stdarg.h>

#include <utf8proc.h>

#include "cli/terminal/colour.h"
#include "lib/text/ascii.h"
#include "lib/text/byte_order_mark.h"
#include "lib/text/json_bytes.h"
#include "lib/text/scan.h"
#include "lib/tls/pki.h"
#include "lib/util.h"

#define MESSAGE_SIZE (16 * KIB)
#define SHELL_PLAIN ALPHANUMERIC "_-./:"

static bool is_harmless(utf8proc_int32_t character)
{
	utf8proc_category_t category = utf8proc_category(character);

	return character == '\t' ||
	       (category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
		category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP);
}

void text_put_harmless(FILE *out, struct span text)
{
	for (size_t at = 0; at < text.len;) {
		utf8proc_int32_t character;
		utf8proc_ssize_t len = utf8proc_iterate(text.data + at,
							(utf8proc_ssize_t)(text.len - at),
							&character);

		if (len > 0 && is_harmless(character)) {
			fwrite(text.data + at, 1, len, out);
			at += len;
		} else {
			fprintf(out, "\\x%02x", text.data[at++]);
		}
	}
}

void text_put_lines(FILE *out, const char *prefix, struct span text)
{
	for (size_t at = 0; at < text.len;) {
		const uint8_t *end = memchr(text.data + at, '\n', text.len - at);
		struct span line = span_of(text.data + at,
					   end ? (size_t)(end - text.data) - at : text.len - at);

		at += line.len + 1;
		line.len -= end && line.len > 0 && end[-1] == '\r';
		text_put_harmless(out, span_text(prefix));
		text_put_harmless(out, line);
		fputc('\n', out);
	}
}

bool text_is_plain(struct span text)
{
	for (size_t at = byte_order_mark_len(text); at < text.len;) {
		utf8proc_int32_t c;
		utf8proc_ssize_t len = utf8proc_iterate(text.data + at,
							(utf8proc_ssize_t)(text.len - at), &c);
		bool ends_line = c == '\n' ||
				 (c == '\r' && at + 1 < text.len && text.data[at + 1] == '\n');

		if (len <= 0 || !(is_harmless(c) || ends_line))
			return false;
		at += len;
	}
	return true;
}

int text_of_file(const char *name, struct span *text, struct error *err)
{
	struct cursor rest = cursor_of(*text);

	cursor_skip(&rest, BYTE_ORDER_MARK);

	struct span all = span_of(rest.at, rest.left);

	for (size_t number = 1; rest.left > 0; number++) {
		struct span line = cursor_until(&rest, '\n');

		if (line.len > 0 && (memchr(line.data, '\0', line.len) || !utf8_valid(line)))
			return fail(err, -EILSEQ,
				    "%.200s, line %zu: this is not UTF-8 text; save it as that",
				    name, number);
		if (number == 1 && rest.left == 0 && line.len > 1 &&
		    memchr(line.data, '\r', line.len - 1))
			return fail(
				err, -EILSEQ,
				"%.200s, line 1: its lines end in CR alone; save it with LF or CRLF",
				name);
	}
	*text = all;
	return 0;
}

struct date_text text_date(time_t when)
{
	struct date_text date;

	pki_date(when, date.text);
	return date;
}

int text_parse_time(const char *text, time_t *when)
{
	struct tm parts = {};
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);

	if (rest && rest[0] == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (!rest || strcmp(rest, "Z") != 0)
		return -EINVAL;
	*when = timegm(&parts);
	return 0;
}

uint64_t text_time_ms(const char *text)
{
	const char *fraction = strchrnul(text, '.');
	uint64_t ms = 0;
	time_t when;

	if (text_parse_time(text, &when) < 0 || when < 0)
		return 0;
	fraction += *fraction == '.';
	for (uint64_t worth = 100; *fraction && *fraction != 'Z'; worth /= 10, fraction++)
		ms += worth * (*fraction - '0');
	return (uint64_t)when * 1000 + ms;
}

struct date_text text_duration(long long seconds)
{
	long long s = MAX(seconds, 0), m = s / 60, h = m / 60;
	struct date_text out;

	if (m == 0)
		snprintf(out.text, sizeof(out.text), "%llds", s);
	else if (h == 0)
		snprintf(out.text, sizeof(out.text), "%lldm%02llds", m, s % 60);
	else if (h < 24)
		snprintf(out.text, sizeof(out.text), "%lldh%02lldm", h, m % 60);
	else
		snprintf(out.text, sizeof(out.text), "%lldd%02lldh", h / 24, h % 24);
	return out;
}

struct date_text text_amount(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	struct date_text out;
	size_t unit = 0;

	for (; bytes >= KIB && unit + 1 < ARRAY_LEN(units); unit++)
		bytes /= KIB;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit > 0, bytes, units[unit]);
	return out;
}

__attribute__((format(printf, 3, 0))) static void put_line(FILE *out, const char *prefix,
							   const char *format, va_list args)
{
	char text[MESSAGE_SIZE];

	vsnprintf(text, sizeof(text), format, args);
	flockfile(out);
	fputs(prefix, out);
	text_put_harmless(out, span_text(text));
	fputc('\n', out);
	funlockfile(out);
}

void say(const char *format, ...)
{
	va_list args;

	fflush(stdout);
	va_start(args, format);
	put_line(stderr, "kiln: ", format, args);
	va_end(args);
}

void say_failure(const char *text)
{
	fflush(stdout);
	colour_put(stderr, COLOUR_RED, "kiln:");
	fputc(' ', stderr);
	text_put_harmless(stderr, span_text(text));
	fputc('\n', stderr);
}

void show(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stdout, "", format, args);
	va_end(args);
}

void show_json(const json_t *value, bool on_one_line)
{
	json_dumpf(value, stdout,
		   JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15) |
			   (on_one_line ? JSON_COMPACT : JSON_INDENT(2)));
	putchar('\n');
}

char *text_shell_word(const char *text)
{
	if (text[0] && !text[strspn(text, SHELL_PLAIN)])
		return strdup(text);

	char *word = malloc(strlen(text) * strlen("'\\''") + sizeof("''"));
	char *end = word;

	if (!word)
		return NULL;
	*end++ = '\'';
	for (; *text; text++) {
		if (*text == '\'')
			end = stpcpy(end, "'\\''");
		else
			*end++ = *text;
	}
	memcpy(end, "'", sizeof("'"));
	return word;
}

struct quoted_text text_quoted(const char *text)
{
	cleanup_free char *word = text_shell_word(text);
	struct quoted_text quoted;

	snprintf(quoted.text, sizeof(quoted.text), "%s", word ?: "...");
	return quoted;
}
