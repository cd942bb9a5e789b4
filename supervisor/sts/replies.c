#include "supervisor/sts/replies.h"

#include <stdio.h>

#include "lib/text/json_bytes.h"
#include "lib/text/plain_text.h"
#include "lib/text/scan.h"

#define MESSAGE_SIZE 360
/* This much of a key's start gives it away, however the rest was escaped. */
#define TELLING_LEN 12

/* What is between the first such tags, or nothing. Those that are wanted have no attributes. */
static struct span element(struct span xml, const char *name)
{
	char open[32], close[32];
	struct cursor rest = cursor_of(xml);

	snprintf(open, sizeof(open), "%s>", name);
	snprintf(close, sizeof(close), "</%s>", name);
	do
		cursor_until(&rest, '<');
	while (rest.left > 0 && !cursor_skip(&rest, open));

	const uint8_t *end = rest.left ? memmem(rest.at, rest.left, close, strlen(close)) : NULL;

	return end ? span_trim(span_of(rest.at, end - rest.at)) : span_text("");
}

int reply_assumed(struct span xml, time_t now, struct role_answer *answer, struct error *err)
{
	struct span keys = element(xml, "Credentials"), token = element(keys, "SessionToken");
	struct tm utc = { .tm_year = 0 };
	char text[40];

	plain_text(text, sizeof(text), element(keys, "Expiration"));
	if (token.len == 0 || !strptime(text, "%Y-%m-%dT%H:%M:%S", &utc))
		return fail(err, -EBADMSG, "STS's answer has no session token or no expiry");

	time_t life_s = timegm(&utc) - now;

	if (life_s <= 0)
		return fail(err, -ETIME, "STS's keys expired at %s; check the node's clock", text);
	if (aws_keys_set(&answer->keys, element(keys, "AccessKeyId"),
			 element(keys, "SecretAccessKey"), token, err) < 0)
		return fail(err, -EBADMSG, "in STS's answer, %s", err->text);
	answer->life_s = MIN(life_s, ROLE_LIFE_S);
	return 0;
}

static char take_character(struct cursor *xml)
{
	static const char *const entities[] = { "<&lt;", ">&gt;", "&&amp;", "\"&quot;", "'&apos;" };
	uint64_t byte = 0;

	for (size_t i = 0; i < ARRAY_LEN(entities); i++)
		if (cursor_skip(xml, entities[i] + 1))
			return entities[i][0];
	cursor_uint(xml, 1, &byte);
	return (char)byte;
}

static size_t before_key(const char *text, size_t len, const char *key)
{
	const char *found = key[0] ? memmem(text, len, key, strnlen(key, TELLING_LEN)) : NULL;

	return found ? (size_t)(found - text) : len;
}

/* After a wrong signature STS goes on to quote the request, with its token, on further lines. */
static void quote(char *out, size_t size, struct span xml, const struct aws_keys *used)
{
	struct cursor all = cursor_of(xml), line = cursor_of(cursor_until(&all, '\n'));
	char text[MESSAGE_SIZE + TELLING_LEN] = "";
	size_t len = 0;

	while (line.left > 0 && len < sizeof(text))
		text[len++] = take_character(&line);
	len = MIN(before_key(text, len, used->id),
		  MIN(before_key(text, len, used->secret), before_key(text, len, used->token)));
	plain_text(out, size, span_of(text, len));
}

int reply_refused(int status, struct span xml, const struct aws_keys *used, struct error *err)
{
	char code[64], message[MESSAGE_SIZE];

	quote(code, sizeof(code), element(xml, "Code"), used);
	quote(message, sizeof(message), element(xml, "Message"), used);
	if (!code[0])
		return fail(err, -EACCES, "STS answered with the status %d", status);
	return fail(err, -EACCES, "STS says %s: %s", code, message);
}

int reply_instance_keys(struct span json, struct aws_keys *keys, struct error *err)
{
	cleanup_json json_t *all = json_loadb((const char *)json.data, json.len, 0, NULL);

	if (aws_keys_set(keys, json_span(json_object_get(all, "AccessKeyId")),
			 json_span(json_object_get(all, "SecretAccessKey")),
			 json_span(json_object_get(all, "Token")), err) < 0)
		return fail(err, -EBADMSG, "in the instance role's keys, %s", err->text);
	return 0;
}
