#include "lib/egress/rule.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "lib/egress/path.h"
#include "lib/egress/preset.h"

#define LABEL_MAX 63
#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

static const char *const methods[] = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS" };

/* Resolvers and URL parsers read such a name, as "127.1" or "0x7f000001", as an address. */
static bool ends_in_number(const char *name)
{
	const char *last = strrchr(name, '.');

	last = last ? last + 1 : name;
	if (strncmp(last, "0x", 2) == 0)
		return !last[2 + strspn(last + 2, DIGITS "abcdef")];
	return !last[strspn(last, DIGITS)];
}

int host_name_parse(struct span text, char name[HOST_NAME_SIZE], struct error *err)
{
	char lower[HOST_NAME_SIZE] = "";
	size_t label = 0;

	text.len -= text.len > 0 && text.data[text.len - 1] == '.';
	if (text.len == 0 || text.len >= HOST_NAME_SIZE)
		return fail(err, -EINVAL, "a host's name has 1 to %d characters",
			    HOST_NAME_SIZE - 1);
	for (size_t i = 0; i <= text.len; i++) {
		uint8_t c = i < text.len ? text.data[i] : '.';

		if (c >= 0x80)
			return fail(err, -EINVAL,
				    "write a name that is not ASCII in its xn-- form");
		if (c == '*')
			return fail(err, -EINVAL, "* can only start a name, as in *.example.com");
		if (!isalnum(c) && c != '-' && c != '_' && c != '.')
			return fail(err, -EINVAL,
				    "a host's name has only letters, digits, dots, - and _");
		if (c == '.' && (label == 0 || label > LABEL_MAX))
			return fail(err, -EINVAL, "each part of a name has 1 to %d characters",
				    LABEL_MAX);
		label = c == '.' ? 0 : label + 1;
		lower[i] = (char)(i < text.len ? tolower(c) : '\0');
	}
	if (ends_in_number(lower))
		return fail(err, -EINVAL, "it is neither a name nor an address such as 192.0.2.1");
	memcpy(name, lower, sizeof(lower));
	return 0;
}

uint32_t method_bit(const char *method)
{
	for (size_t i = 0; i < ARRAY_LEN(methods); i++)
		if (strcmp(method, methods[i]) == 0)
			return 1U << i;
	return 0;
}

static int parse_methods(char *text, struct rule *rule, struct error *err)
{
	for (char *c = text; *c; c++)
		*c = (char)toupper((unsigned char)*c);
	for (char *word, *rest; (word = strtok_r(text, "," BLANKS, &rest)); text = NULL) {
		if (!method_bit(word))
			return fail(
				err, -EINVAL,
				"only methods come before the host, as in \"GET,POST example.com\"; "
				"they are GET, HEAD, POST, PUT, PATCH, DELETE and OPTIONS");
		rule->methods |= method_bit(word);
	}
	return 0;
}

static bool take_port(const char **at, uint16_t *port)
{
	size_t digits = strspn(*at, DIGITS);
	unsigned long number = digits > 0 && digits <= 5 ? strtoul(*at, NULL, 10) : 0;

	*at += digits;
	*port = number;
	return number > 0 && number <= UINT16_MAX;
}

static int parse_ports(const char **at, struct rule *rule, struct error *err)
{
	if (**at != ':')
		return 0;
	if (*++*at == '*') {
		++*at;
		rule->first_port = rule->last_port = 0;
		return 0;
	}

	bool sound = take_port(at, &rule->first_port);

	rule->last_port = rule->first_port;
	if (sound && **at == '-') {
		++*at;
		sound = take_port(at, &rule->last_port) && rule->last_port >= rule->first_port;
	}
	if (!sound || (**at && **at != '/'))
		return fail(err, -EINVAL, "a port is 1 to 65535, or a range such as 8000-8099");
	return 0;
}

static int parse_path(const char *text, struct rule *rule, struct error *err)
{
	size_t len = strlen(text);

	if (len >= 2 && strcmp(text + len - 2, "/*") == 0)
		len--;
	if (len > 0 && text[0] != '/')
		return fail(err, -EINVAL, "only :PORT and /PATH can follow the host");
	if (len >= RULE_PATH_SIZE)
		return fail(err, -EINVAL, "a path has at most %d characters", RULE_PATH_SIZE - 1);
	for (size_t i = 0; i < len; i++)
		if (!isgraph((unsigned char)text[i]) || strchr("*?#\\", text[i]))
			return fail(err, -EINVAL,
				    "a path is a prefix, as a request spells it: ASCII, "
				    "with no query and no *");
	memcpy(rule->path, text, len);
	return path_may_climb(rule->path) ? fail(err, -EINVAL, "a path has no . or .. in it") : 0;
}

static int parse_range(struct span text, struct rule *rule, struct error *err)
{
	char copy[sizeof(struct ip_text)] = "";
	struct ip ip;

	if (text.len < sizeof(copy))
		memcpy(copy, text.data, text.len);
	if (ip_parse(copy, &ip) < 0 && ip_parse_prefixed(copy, &ip) < 0)
		return fail(err, -EINVAL,
			    "it is no address or range, such as 192.0.2.0/24 or [2001:db8::1]:443");
	ip = ip_unmapped(&ip);
	rule->range = ip_network(&ip);
	if (!ip_equal(&ip, &rule->range))
		return fail(err, -EINVAL,
			    "the range starts at %s; write that, or one address alone",
			    ip_text_prefixed(&rule->range).text);
	rule->kind = ip.prefix > 0 ? RULE_RANGE : RULE_PUBLIC;
	if (rule->kind == RULE_PUBLIC)
		rule->range = (struct ip){ 0 };
	return 0;
}

/* After an address, "/24" is a prefix length and "/api" a path. */
static size_t prefix_len(const char *text)
{
	size_t digits = text[0] == '/' ? strspn(text + 1, DIGITS) : 0;

	return digits > 0 && (!text[1 + digits] || strchr(":/", text[1 + digits])) ? 1 + digits : 0;
}

static int parse_host(const char **at, struct rule *rule, struct error *err)
{
	const char *text = *at;
	size_t len = strcspn(text, ":/"), whole = strcspn(text, "/");

	if (text[0] == '[') {
		len = strcspn(text, "]");
		*at += len + (text[len] == ']');
		return parse_range(span_of(text + 1, text[len] ? len - 1 : 0), rule, err);
	}

	bool v6 = len < whole && memchr(text + len + 1, ':', whole - len - 1);

	if (v6 || (len > 0 && strspn(text, DIGITS ".") == len)) {
		len = v6 ? whole : len;
		len += prefix_len(text + len);
		*at += len;
		return parse_range(span_of(text, len), rule, err);
	}
	*at += len;
	if (len == 1 && text[0] == '*') {
		rule->kind = RULE_PUBLIC;
		return 0;
	}

	size_t wild = strncmp(text, "*.", 2) == 0 ? 2 : 0;

	rule->kind = wild ? RULE_DOMAIN : RULE_NAME;
	return host_name_parse(span_of(text + wild, len - wild), rule->name, err);
}

static int parse_scheme(const char **at, struct rule *rule, struct error *err)
{
	size_t len = strcspn(*at, ":/");

	if (strncmp(*at + len, "://", 3) != 0)
		return 0;
	if (strncasecmp(*at, "https:", len + 1) != 0 && strncasecmp(*at, "http:", len + 1) != 0)
		return fail(err, -EINVAL, "only http:// and https:// are known; write HOST:PORT");
	rule->first_port = rule->last_port = len == strlen("https") ? 443 : 80;
	*at += len + 3;
	return 0;
}

/* Returns the copy without the blanks around it, or NULL. */
static char *copy_trimmed(const char *text, struct rule_text *copy, struct error *err)
{
	text += strspn(text, BLANKS);

	size_t len = strlen(text);

	while (len > 0 && strchr(BLANKS, text[len - 1]))
		len--;
	if (len == 0 || len >= sizeof(copy->text)) {
		fail(err, 0, "a rule has 1 to %d characters, such as example.com:443",
		     RULE_TEXT_SIZE - 1);
		return NULL;
	}
	memcpy(copy->text, text, len);
	copy->text[len] = '\0';
	return copy->text;
}

int rule_parse(const char *text, struct rule *out, struct error *err)
{
	struct rule rule = { 0 };
	struct rule_text copy;
	char *start = copy_trimmed(text, &copy, err);
	int r = 0;

	if (!start)
		return -EINVAL;

	char *last_word = start + strlen(start);

	while (last_word > start && !strchr(BLANKS, last_word[-1]))
		last_word--;
	if (last_word > start) {
		last_word[-1] = '\0';
		r = parse_methods(start, &rule, err);
	}

	const char *at = last_word;

	if (r < 0 || (r = parse_scheme(&at, &rule, err)) < 0 ||
	    (r = parse_host(&at, &rule, err)) < 0 || (r = parse_ports(&at, &rule, err)) < 0 ||
	    (r = parse_path(at, &rule, err)) < 0)
		return r;
	*out = rule;
	return 0;
}

static void __attribute__((format(printf, 2, 3))) append(struct rule_text *out, const char *format,
							 ...)
{
	size_t len = strlen(out->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out->text + len, sizeof(out->text) - len, format, arguments);
	va_end(arguments);
}

static void append_range(struct rule_text *out, const struct rule *rule)
{
	const struct ip *ip = &rule->range;
	bool brackets = (ip->family == AF_INET6 && rule->first_port) ||
			(!rule->first_port && prefix_len(rule->path));

	append(out, "%s%s%s", brackets ? "[" : "",
	       (ip->prefix == 8 * ip_size(ip) ? ip_text(ip) : ip_text_prefixed(ip)).text,
	       brackets ? "]" : "");
}

struct rule_text rule_text(const struct rule *rule)
{
	struct rule_text out = { "" };

	for (size_t i = 0; i < ARRAY_LEN(methods); i++)
		if (rule->methods & 1U << i)
			append(&out, "%s%c", methods[i], rule->methods >> i > 1 ? ',' : ' ');
	if (rule->kind == RULE_RANGE)
		append_range(&out, rule);
	else if (rule->kind == RULE_PUBLIC)
		append(&out, "*");
	else
		append(&out, "%s%s", rule->kind == RULE_DOMAIN ? "*." : "", rule->name);
	if (rule->first_port)
		append(&out, ":%u", rule->first_port);
	if (rule->last_port > rule->first_port)
		append(&out, "-%u", rule->last_port);
	append(&out, "%s", rule->path);
	return out;
}

/* NULL if the text is meant as a rule: "preset:80" is a port of a host. */
static const char *preset_name(const char *text)
{
	size_t len = strlen(PRESET_PREFIX);

	return strncasecmp(text, PRESET_PREFIX, len) == 0 && isalpha((unsigned char)text[len]) ?
		       text + len :
		       NULL;
}

static int spell(const char *text, struct rule_text *out, struct error *err)
{
	struct rule_text copy;
	struct rule rule;

	if (!copy_trimmed(text, &copy, err))
		return -EINVAL;

	const char *name = preset_name(copy.text);

	*out = (struct rule_text){ "" };
	if (name && preset_find(name)) {
		append(out, PRESET_PREFIX "%s", preset_find(name)->name);
		return 0;
	}
	if (name) {
		for (const struct preset *preset = presets; preset->name; preset++)
			append(out, "%s%s", preset == presets ? "" : ", ", preset->name);
		return fail(err, -EINVAL, "there is no such preset; there are %s", out->text);
	}
	if (rule_parse(text, &rule, err) < 0)
		return -EINVAL;
	*out = rule_text(&rule);
	return 0;
}

int rules_add(struct buf *list, const char *text, struct error *err)
{
	struct rule_text spelled;
	size_t count = 0;
	int r = spell(text, &spelled, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < list->len; i++)
		count += list->data[i] == '\0';
	r = count < RULES_MAX ? buf_put_string(list, spelled.text) : -EMSGSIZE;
	if (r == -EMSGSIZE)
		return fail(err, -E2BIG, "a list has at most %d rules, of %llu KiB in all",
			    RULES_MAX, RULES_BYTES_MAX / KIB);
	return r < 0 ? fail(err, r, "keep a rule: %s", strerror(-r)) : 0;
}

bool rules_next(struct rules_walk *walk, struct rule *rule)
{
	struct error unused;
	const char *text;

	while (cursor_string(&walk->preset, &text) == 0 || cursor_string(&walk->list, &text) == 0) {
		const struct preset *preset = preset_name(text) ? preset_find(preset_name(text)) :
								  NULL;

		if (preset)
			walk->preset = cursor_of(preset->rules);
		else if (rule_parse(text, rule, &unused) == 0)
			return true;
	}
	return false;
}
