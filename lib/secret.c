#include "lib/secret.h"

#include <strings.h>

#include "lib/msg/secret_msg.h"
#include "lib/text/ascii.h"

static bool made_of(const char *text, const char *characters, size_t size)
{
	size_t len = strlen(text);

	return len > 0 && len < size && strspn(text, characters) == len;
}

int secret_name_check(const char *name, struct error *err)
{
	if (!made_of(name, ALPHANUMERIC "_-", SECRET_NAME_SIZE))
		return fail(err, -EINVAL,
			    "a secret's name is 1 to %d letters, digits, dashes and underscores",
			    SECRET_NAME_SIZE - 1);
	if (strncasecmp(name, "sec_", 4) == 0)
		return fail(err, -EINVAL, "a secret's name cannot start with sec_, as ids do");
	return 0;
}

int secret_value_check(struct span value, struct error *err)
{
	if (value.len == 0)
		return fail(err, -EINVAL, "it is empty");
	if (value.len > SECRET_VALUE_MAX)
		return fail(err, -EINVAL, "it is over the limit of %llu bytes", SECRET_VALUE_MAX);
	for (size_t i = 0; i < value.len; i++) {
		uint8_t c = value.data[i];

		if ((c < ' ' && c != '\t') || c == 0x7f)
			return fail(err, -EINVAL, "byte %zu is a %s, which no HTTP header can hold",
				    i + 1,
				    c == '\r' || c == '\n' ? "line break" : "control character");
	}
	return 0;
}

int secret_header_check(const char *header, struct error *err)
{
	static const char *const reserved[] = {
		"Connection", "Content-Length",	  "Expect",  "Host",	"Keep-Alive",
		"TE",	      "Proxy-Connection", "Trailer", "Upgrade", "Transfer-Encoding",
	};

	if (!made_of(header, ALPHANUMERIC "!#$%&'*+-.^_`|~", HEADER_NAME_SIZE))
		return fail(err, -EINVAL,
			    "expected a header's name of up to %d characters, such as X-API-Key, "
			    "with no colon or value",
			    HEADER_NAME_SIZE - 1);
	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (strcasecmp(header, reserved[i]) == 0)
			return fail(err, -EINVAL,
				    "%s frames or routes a request, so it cannot be set",
				    reserved[i]);
	return 0;
}

static bool is_anybodys(const struct rule *rule)
{
	return rule->kind == RULE_PUBLIC || (rule->kind == RULE_RANGE && rule->range.prefix == 0);
}

static int check_hosts(struct span list, struct error *err)
{
	struct rule rule;
	size_t count = 0;

	for (struct rules_walk walk = rules_walk(list); rules_next(&walk, &rule); count++)
		if (is_anybodys(&rule))
			return fail(
				err, -EINVAL,
				"that would hand the secret to any host; name those that it is for");
	if (count > SECRET_HOSTS_MAX || list.len > SECRET_HOSTS_BYTES_MAX)
		return fail(err, -E2BIG, "hosts has at most %d rules, of %llu KiB in all",
			    SECRET_HOSTS_MAX, SECRET_HOSTS_BYTES_MAX / KIB);
	return 0;
}

int secret_hosts_add(struct buf *list, const char *text, struct error *err)
{
	size_t before = list->len;
	int r = rules_add(list, text, err) ?: check_hosts(buf_span(list), err);

	if (r < 0)
		list->len = before;
	return r;
}
