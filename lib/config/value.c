#include "lib/config/value.h"

#include <ctype.h>
#include <stdarg.h>
#include <strings.h>

/* How much of the file's own text a message repeats. */
#define QUOTED "\"%.48s\""

static const char *scalar(const yaml_node_t *node)
{
	return (const char *)node->data.scalar.value;
}

static bool is_text(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE && strlen(scalar(node)) == node->data.scalar.length;
}

/* As after a key whose members have all been commented out. */
static bool is_null(const yaml_node_t *node)
{
	return node->type == YAML_SCALAR_NODE &&
	       node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!scalar(node)[0] || strcmp(scalar(node), "~") == 0 ||
		strcasecmp(scalar(node), "null") == 0);
}

static uint32_t line_of(const yaml_node_t *node)
{
	return node ? node->start_mark.line + 1 : 0;
}

struct config_value config_root(yaml_document_t *document)
{
	const yaml_node_t *node = yaml_document_get_root_node(document);

	return (struct config_value){ .document = document, .node = node, .line = line_of(node) };
}

void config_note(struct config_mistakes *mistakes, uint32_t line, const struct error *err)
{
	size_t at = MIN(mistakes->count, CONFIG_MISTAKES_MAX);

	mistakes->count++;
	for (; at > 0 && mistakes->lines[at - 1] > line; at--) {
		if (at < CONFIG_MISTAKES_MAX) {
			mistakes->lines[at] = mistakes->lines[at - 1];
			mistakes->at[at] = mistakes->at[at - 1];
		}
	}
	if (at < CONFIG_MISTAKES_MAX) {
		mistakes->lines[at] = line;
		mistakes->at[at] = *err;
	}
}

int config_fail(const struct config_value *value, struct error *err, const char *format, ...)
{
	char problem[ERROR_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	fail(err, 0, "line %u: %s%s%s", MAX(value->line, 1), value->path,
	     value->path[0] ? ": " : "", problem);
	if (value->mistakes)
		config_note(value->mistakes, value->line, err);
	return -EINVAL;
}

static int fail_type(const struct config_value *value, const char *wanted, struct error *err)
{
	if (value->node->type != YAML_SCALAR_NODE)
		return config_fail(value, err, "expected %s, but found a %s", wanted,
				   value->node->type == YAML_MAPPING_NODE ? "map" : "list");
	if (!scalar(value->node)[0] || !is_text(value->node))
		return config_fail(value, err, "expected %s, but found %s", wanted,
				   is_text(value->node) ? "nothing" : "a NUL character");
	return config_fail(value, err, "expected %s, but found " QUOTED, wanted,
			   scalar(value->node));
}

bool config_is_null(const struct config_value *value)
{
	return value->node && is_null(value->node);
}

size_t config_count(const struct config_value *value)
{
	const yaml_node_t *node = value->node;

	if (node && node->type == YAML_MAPPING_NODE)
		return node->data.mapping.pairs.top - node->data.mapping.pairs.start;
	if (node && node->type == YAML_SEQUENCE_NODE)
		return node->data.sequence.items.top - node->data.sequence.items.start;
	return 0;
}

static const yaml_node_t *key_at(const struct config_value *map, size_t index)
{
	return yaml_document_get_node(map->document,
				      map->node->data.mapping.pairs.start[index].key);
}

static size_t find_key(const struct config_value *map, const char *key)
{
	size_t index = 0;

	while (index < config_count(map) && strcmp(scalar(key_at(map, index)), key) != 0)
		index++;
	return index;
}

static int check_key(const struct config_value *where, const char *key, const char *const *keys,
		     struct error *err)
{
	char valid[ERROR_SIZE / 2] = "";

	for (; *keys; keys++) {
		size_t used = strlen(valid);

		if (strcmp(key, *keys) == 0)
			return 0;
		snprintf(valid + used, sizeof(valid) - used, "%s%s", used ? ", " : "", *keys);
	}
	return config_fail(where, err, "unknown key " QUOTED "; %sthe keys here are %s", key,
			   strchr(key, ':') ? "put a space after the colon; " : "", valid);
}

int config_map(const struct config_value *map, const char *const *keys, struct error *err)
{
	if (!map->node || is_null(map->node))
		return 0;
	if (map->node->type != YAML_MAPPING_NODE)
		return fail_type(map, "a map of \"key: value\" lines", err);
	if (config_count(map) > CONFIG_MEMBERS_MAX)
		return config_fail(map, err, "there are over %d keys", CONFIG_MEMBERS_MAX);
	for (size_t i = 0; i < config_count(map); i++) {
		struct config_value key = *map;

		key.node = key_at(map, i);
		key.line = line_of(key.node);
		if (!is_text(key.node))
			return fail_type(&key, "a key", err);

		size_t first = find_key(map, scalar(key.node));
		int r = keys ? check_key(&key, scalar(key.node), keys, err) : 0;

		if (r == 0 && first < i)
			r = config_fail(&key, err,
					"duplicate key " QUOTED ", also on line %u; keep one",
					scalar(key.node), line_of(key_at(map, first)));
		if (r < 0 && !map->mistakes)
			return r;
	}
	return 0;
}

int config_list(const struct config_value *list, const char *example, struct error *err)
{
	char wanted[ERROR_SIZE / 2];

	if (!list->node || is_null(list->node) || list->node->type == YAML_SEQUENCE_NODE)
		return 0;
	snprintf(wanted, sizeof(wanted), "a list such as %s", example);
	return fail_type(list, wanted, err);
}

struct config_value config_member_at(const struct config_value *map, size_t index, const char **key)
{
	struct config_value member = {
		.mistakes = map->mistakes,
		.document = map->document,
		.node = yaml_document_get_node(map->document,
					       map->node->data.mapping.pairs.start[index].value),
		.line = line_of(key_at(map, index)),
	};

	*key = scalar(key_at(map, index));
	snprintf(member.path, sizeof(member.path), "%.78s%s%.48s", map->path,
		 map->path[0] ? "." : "", *key);
	return member;
}

struct config_value config_member(const struct config_value *map, const char *key)
{
	size_t index = find_key(map, key);

	return index < config_count(map) ? config_member_at(map, index, &key) :
					   (struct config_value){};
}

struct config_value config_item(const struct config_value *list, size_t index)
{
	struct config_value item = *list;

	item.node = yaml_document_get_node(list->document,
					   list->node->data.sequence.items.start[index]);
	item.line = line_of(item.node);
	return item;
}

int config_text(const struct config_value *value, const char **text, struct error *err)
{
	if (!value->node)
		return 0;
	if (!is_text(value->node) || (is_null(value->node) && !scalar(value->node)[0]))
		return fail_type(value, "text", err);
	*text = scalar(value->node);
	return 0;
}

uint32_t config_ca(const struct config_value *value, char *pem, size_t size, const char *cure)
{
	const char *text = "";
	struct error err;

	if (config_text(value, &text, &err) < 0)
		return 0;
	if (strlen(text) >= size) {
		config_fail(value, &err, "it is over %llu KiB; %s", size / KIB, cure);
		return 0;
	}
	memcpy(pem, text, strlen(text) + 1);
	return value->line;
}

int config_check_name(const struct config_value *where, const char *text, const char *extra,
		      size_t size, struct error *err)
{
	size_t len = 0;

	while (isalnum((unsigned char)text[len]) ||
	       (len > 0 && text[len] && strchr(extra, text[len])))
		len++;
	if (len > 0 && len < size && !text[len])
		return 0;
	return config_fail(where, err,
			   QUOTED " is not a valid name; use 1 to %zu letters and digits%s%s", text,
			   size - 1, extra[0] ? ", and after the first also any of " : "", extra);
}

int config_name(const struct config_value *value, const char *extra, char *name, size_t size,
		struct error *err)
{
	if (!value->node)
		return 0;
	if (!is_text(value->node) || is_null(value->node))
		return fail_type(value, "a name", err);

	int r = config_check_name(value, scalar(value->node), extra, size, err);

	if (r == 0)
		snprintf(name, size, "%s", scalar(value->node));
	return r;
}

int config_number(const struct config_value *value, enum units units, uint64_t min, uint64_t max,
		  struct setting *number, struct error *err)
{
	static const struct words {
		const char *wanted, *unit, *other_unit;
	} long_time = { "a time such as 7d or 12h", "d", "h" }, usual[] = {
		[UNITS_COUNT] = { "a whole number such as 2", "", "" },
		[UNITS_BYTES] = { "a size such as 512M or 1.5G", "M", "G" },
		[UNITS_MS] = { "a time such as 30s or 500ms", "s", "ms" },
	};
	const struct words *words = units == UNITS_MS && max > DAY_MS ? &long_time : &usual[units];
	uint64_t parsed = 0;

	if (!value->node)
		return 0;

	const char *text = is_text(value->node) ? scalar(value->node) : "";
	bool negative = text[0] == '-';
	int r = units_parse(units, text + negative, &parsed);

	if (r == -EINVAL)
		return fail_type(value, words->wanted, err);
	if (r == -ENODATA && !negative)
		return config_fail(value, err, "%s has no unit; write %s%s or %s%s", text, text,
				   words->unit, text, words->other_unit);
	if (r < 0 || negative || parsed < min || parsed > max)
		return config_fail(value, err, QUOTED " is out of range; use %s to %s", text,
				   units_text(units, min).text, units_text(units, max).text);
	*number = (struct setting){ .value = parsed, .line = value->line };
	return 0;
}

int config_bool(const struct config_value *value, struct setting *flag, struct error *err)
{
	static const char *const spellings[] = { "false", "true", "no", "yes", "off", "on" };

	if (!value->node)
		return 0;
	for (size_t i = 0; is_text(value->node) && i < ARRAY_LEN(spellings); i++) {
		if (strcasecmp(scalar(value->node), spellings[i]) == 0) {
			*flag = (struct setting){ .value = i % 2, .line = value->line };
			return 0;
		}
	}
	return fail_type(value, "true or false", err);
}
