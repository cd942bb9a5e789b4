#include "supervisor/gateway/json/field.h"

#include "lib/msg/agent_msg.h"

json_t *field_of(const json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);

	return json_is_null(value) ? NULL : value;
}

const char *field_string(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

bool field_is(const json_t *value, const char *word)
{
	const char *text = field_string(value);

	return text && strcmp(text, word) == 0;
}

int field_check_room(int r, struct problem *problem)
{
	return r < 0 ? problem_no_memory(problem) : 0;
}

int field_copy(const char *text, const char *label, char *out, size_t size, struct problem *problem)
{
	if (!text || !text[0])
		return problem_invalid(problem,
				       "%s must be a string that is not empty and has no NUL",
				       label);
	if (strlen(text) >= size)
		return problem_invalid(problem, "%s is over %zu bytes", label, size - 1);
	memcpy(out, text, strlen(text) + 1);
	return 0;
}

int field_name(const json_t *root, const char *field, char *out, size_t size,
	       struct problem *problem)
{
	const json_t *value = field_of(root, field);

	out[0] = '\0';
	return value ? field_copy(field_string(value), field, out, size, problem) : 0;
}

int field_number(const json_t *value, const char *label, uint64_t min, uint64_t max, uint64_t *out,
		 struct problem *problem)
{
	double number = json_number_value(value);

	if (!value)
		return 0;
	if (!json_is_number(value) || number < (double)min || number > (double)max ||
	    number != (double)(uint64_t)number)
		return problem_invalid(problem, "%s must be a whole number from %llu to %llu",
				       label, (unsigned long long)min, (unsigned long long)max);
	*out = (uint64_t)number;
	return 0;
}

int field_check_strings(int r, const char *field, struct problem *problem)
{
	if (r == -EMSGSIZE)
		return problem_invalid(problem, "%s is over %llu bytes in all", field,
				       AGENT_STRINGS_MAX);
	return field_check_room(r, problem);
}

int field_env(json_t *env, const char *label, struct buf *strings, struct problem *problem)
{
	int r = 0;

	if (env && !json_is_object(env))
		return problem_invalid(problem, "%s must be an object of names and strings", label);
	for (void *at = json_object_iter(env); at && r == 0; at = json_object_iter_next(env, at)) {
		const char *name = json_object_iter_key(at);
		const json_t *value = json_object_iter_value(at);

		if (!name[0] || strchr(name, '='))
			return problem_invalid(problem,
					       "the name \"%.200s\" in %s is empty or holds \"=\"",
					       name, label);
		if (json_is_null(value))
			continue;
		if (!field_string(value))
			return problem_invalid(problem,
					       "%s[\"%.200s\"] must be a string with no NUL", label,
					       name);
		r = buf_put(strings, name, strlen(name)) ?: buf_put(strings, "=", 1);
		if (r == 0)
			r = buf_put_string(strings, field_string(value));
	}
	return field_check_strings(r, label, problem);
}

int field_flag(const json_t *root, const char *field, bool *out, struct problem *problem)
{
	const json_t *value = field_of(root, field);

	if (value && !json_is_boolean(value))
		return problem_invalid(problem, "%s must be true or false", field);
	if (value)
		*out = json_is_true(value);
	return 0;
}
