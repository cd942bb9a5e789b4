#include "cli/pki/fingerprint.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "lib/text/byte_order_mark.h"
#include "lib/text/json_bytes.h"
#include "lib/text/scan.h"

#define PREFIX "SHA256:"
#define DIGITS 64
#define PHRASE "kiln: the node's key is " PREFIX

int fingerprint_parse(const char *text, char fingerprint[FINGERPRINT_SIZE], struct error *err)
{
	const char *at = text + strspn(text, " \t");
	char digits[DIGITS + 1] = "";
	size_t count = 0;

	if (strncasecmp(at, "SHA256", strlen("SHA256")) == 0)
		at += strlen("SHA256");
	else if (strncasecmp(at, "SHA-256", strlen("SHA-256")) == 0)
		at += strlen("SHA-256");
	for (; *(at += strspn(at, ": \t\r\n")); at++, count++) {
		if (!isxdigit((unsigned char)*at))
			return fail(err, -EINVAL,
				    "a fingerprint is " PREFIX " and %d hexadecimal digits, as the "
				    "node's console shows it, not \"%.100s\"",
				    DIGITS, text);
		if (count < DIGITS)
			digits[count] = (char)tolower((unsigned char)*at);
	}
	if (count != DIGITS)
		return fail(err, -EINVAL,
			    "the fingerprint has %zu digits, not %d; copy the whole of it from the "
			    "node's console",
			    count, DIGITS);
	snprintf(fingerprint, FINGERPRINT_SIZE, PREFIX "%s", digits);
	return 0;
}

/*
 * A time stamp or a terminal's codes may come before the words. Other words of the node's may not,
 * as those could be quoting the network.
 */
static bool read_line(struct span line, char fingerprint[FINGERPRINT_SIZE])
{
	const uint8_t *phrase = span_find(line, PHRASE);
	char digits[DIGITS + 1] = "";
	struct error ignored;
	struct span hex;

	if (!phrase || span_find(line, "kiln") != phrase)
		return false;

	struct cursor rest = cursor_of(span_of(phrase, line.data + line.len - phrase));

	cursor_take(&rest, strlen(PHRASE), &hex);
	if (cursor_take(&rest, DIGITS, &hex) < 0 || (rest.left > 0 && isxdigit(rest.at[0])))
		return false;
	memcpy(digits, hex.data, DIGITS);
	return fingerprint_parse(digits, fingerprint, &ignored) == 0;
}

static int search_text(struct span text, char found[FINGERPRINT_SIZE], struct error *err)
{
	for (size_t at = 0; at < text.len;) {
		const uint8_t *end = memchr(text.data + at, '\n', text.len - at);
		size_t len = end ? (size_t)(end - text.data) - at : text.len - at;
		char named[FINGERPRINT_SIZE];

		if (read_line(span_of(text.data + at, len), named)) {
			if (found[0] && strcmp(found, named) != 0)
				return fail(
					err, -EEXIST,
					"it names two keys, %s and then %s; if the machine was "
					"installed again, give its latest key with --fingerprint",
					found, named);
			memcpy(found, named, FINGERPRINT_SIZE);
		}
		at += len + 1;
	}
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth. */
static int search_json(json_t *value, char found[FINGERPRINT_SIZE], struct error *err)
{
	int r = json_is_string(value) ? search_text(json_span(value), found, err) : 0;

	for (size_t i = 0; r == 0 && i < json_array_size(value); i++)
		r = search_json(json_array_get(value, i), found, err);
	for (void *at = json_object_iter(value); r == 0 && at;
	     at = json_object_iter_next(value, at))
		r = search_json(json_object_iter_value(at), found, err);
	return r;
}

int fingerprint_from_console(struct span log, char fingerprint[FINGERPRINT_SIZE], struct error *err)
{
	size_t mark = byte_order_mark_len(log);
	cleanup_json json_t *json = log.len > 0 ?
					    json_loadb((const char *)log.data + mark,
						       log.len - mark,
						       JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) :
					    NULL;
	char found[FINGERPRINT_SIZE] = "";
	int r = json ? search_json(json, found, err) : search_text(log, found, err);

	if (r < 0)
		return r;
	if (!found[0] && log.len >= 2 && memcmp(log.data, "\xff\xfe", 2) == 0)
		return fail(err, -EILSEQ, "it is UTF-16; save it as UTF-8");
	if (!found[0])
		return fail(err, -ENODATA,
			    "it has no line \"" PHRASE "...\"; a provider's copy of the "
			    "console can be minutes behind, so fetch it again");
	memcpy(fingerprint, found, sizeof(found));
	return 0;
}
