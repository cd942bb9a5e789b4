#include "supervisor/gateway/policy/audit_filter.h"

#include <strings.h>

#include "lib/msg/secret_msg.h"
#include "supervisor/gateway/conn/query.h"

static const char *const names[AUDIT_FILTER_FIELDS] = { AUDIT_FILTER_NAMES };

static int take_text(struct span query, const char *name, char *value, size_t size,
		     struct problem *problem)
{
	int r = query_text(query, name, value, size, problem);

	return r > 0 && !value[0] ? problem_invalid(problem, "the parameter %s is empty", name) : r;
}

int audit_filter_parse(struct audit_filter *f, struct span query, struct problem *problem)
{
	*f = (struct audit_filter){ .tenant = "" };
	if (take_text(query, "tenant", f->tenant, sizeof(f->tenant), problem) < 0)
		return -EINVAL;
	if (f->tenant[0] && !tenant_name_is_sound(f->tenant))
		return problem_invalid(problem, "the parameter tenant is no tenant's name");
	for (size_t i = 0; i < AUDIT_FILTER_FIELDS; i++) {
		if (take_text(query, names[i], f->fields[i].value, TASK_SIZE, problem) < 0)
			return -EINVAL;

		cleanup_json json_t *value = json_string(f->fields[i].value);

		if (!value)
			return problem_invalid(problem, "the parameter %s is not UTF-8", names[i]);
		if (f->fields[i].value[0])
			json_dumpb(value, f->fields[i].needle, AUDIT_NEEDLE_SIZE - 1,
				   JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
	}
	return 0;
}

static bool contains(struct span line, const char *text)
{
	return !text[0] || memmem(line.data, line.len, text, strlen(text));
}

static bool is_ascii(struct span line)
{
	for (size_t i = 0; i < line.len; i++)
		if (line.data[i] < ' ' || line.data[i] > 0x7f)
			return false;
	return true;
}

/*
 * What an operator does for a tenant is that tenant's. What anybody else tries to is their own, even on
 * an operator's connection, as a key's holder or a tunnel's caller may be.
 */
static const json_t *owner_of(const json_t *record)
{
	const char *role = json_string_value(json_object_get(record, "role"));
	const json_t *other = json_object_get(record, "for_tenant");
	bool is_borrowed = (json_object_get(record, "key") || json_object_get(record, "caller")) &&
			   span_equal(json_span(json_object_get(record, "outcome")),
				      span_text("refused"));

	return other && (!role || (strcasecmp(role, "operator") == 0 && !is_borrowed)) ?
		       other :
		       json_object_get(record, "tenant");
}

static bool fits(const json_t *value, const char *wanted)
{
	return !wanted[0] || span_equal(json_span(value), span_text(wanted));
}

bool audit_filter_passes(const struct audit_filter *f, struct span line)
{
	/* Most lines need no parsing. */
	for (size_t i = 0; i < AUDIT_FILTER_FIELDS; i++)
		if (!contains(line, f->fields[i].needle))
			return false;
	if (!contains(line, f->tenant) || !is_ascii(line))
		return false;

	cleanup_json json_t *record = json_loadb((const char *)line.data, line.len,
						 JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

	for (size_t i = 0; i < AUDIT_FILTER_FIELDS; i++)
		if (!fits(json_object_get(record, names[i]), f->fields[i].value))
			return false;
	return json_is_object(record) && fits(owner_of(record), f->tenant);
}
