#include "supervisor/gateway/policy/plan_request.h"

#include <stdio.h>

#include "lib/policy/place.h"
#include "lib/text/ascii.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

#define NAME_CHARACTERS ALPHANUMERIC "-_.:"
#define NAME_LEN_MAX 255

static int check_room(int r, struct problem *problem)
{
	if (r == -EMSGSIZE)
		return problem_set(problem, PROBLEM_TOO_LARGE,
				   "a plan has at most %llu KiB, and one step %llu KiB",
				   PLAN_BYTES_MAX / KIB, DEED_BYTES_MAX / KIB);
	return field_check_room(r, problem);
}

/* A string is what the SDKs give a shell, and so comes to the same deed. */
static int read_command(const json_t *value, struct buf *words, struct problem *problem)
{
	static const char shell[] = "/bin/bash\0-c";
	cleanup_buf struct buf argv = BUF_INIT(words->max), store = BUF_INIT(words->max);
	const char *text = field_string(value);
	struct deed deed = { 0 };
	int r = text ? buf_put(&argv, shell, sizeof(shell)) ?: buf_put_string(&argv, text) : 0;

	for (size_t i = 0; r == 0 && i < json_array_size(value); i++) {
		const char *word = field_string(json_array_get(value, i));

		r = word ? buf_put_string(&argv, word) : -EINVAL;
	}
	if (r == -EINVAL || (text && !text[0]) || (r == 0 && argv.len == 0))
		return problem_invalid(problem, "command must be a string or a list of strings, "
						"which is not empty and has no NUL");
	r = r ?: deed_set_command(&deed, buf_span(&argv), &store);
	if (r == 0 && (deed.words.len == 0 || !deed.words.data[0]))
		return problem_invalid(problem, "command must start with a program");
	return check_room(r ?: buf_put(words, deed.words.data, deed.words.len), problem);
}

static int read_word(const json_t *value, enum step_kind kind, struct buf *words,
		     struct problem *problem)
{
	char text[PATH_MAX], place[PATH_MAX];
	struct error err;
	struct rule rule;

	if (field_copy(field_string(value), step_name(kind), text, sizeof(text), problem) < 0)
		return -EINVAL;
	if (kind == STEP_HOST && step_rule_parse(text, &rule, &err) < 0)
		return problem_invalid(problem, "host: %s", err.text);
	if (kind == STEP_HOST)
		return check_room(buf_put_string(words, rule_text(&rule).text), problem);
	if (kind == STEP_READ || kind == STEP_WRITE)
		return place_parse(text, place) ?
			       check_room(buf_put_string(words, place), problem) :
			       problem_invalid(problem,
					       "a path starts with / or ~/, and stays below that");
	if (text[strspn(text, NAME_CHARACTERS)] || strlen(text) > NAME_LEN_MAX)
		return problem_invalid(
			problem, "%s must be one name, of up to %d letters, digits and any of -_.:",
			step_name(kind), NAME_LEN_MAX);
	return check_room(buf_put_string(words, text), problem);
}

static int read_kind(json_t *object, struct step *step, struct problem *problem)
{
	for (step->kind = 0; step->kind < STEP_KINDS; step->kind++) {
		const char *const members[] = { step_name(step->kind),
						step->kind == STEP_COMMAND ? "cwd" : NULL, "user",
						NULL };

		if (field_of(object, members[0]))
			return json_check_members(object, members, "the step", problem);
	}
	return problem_invalid(problem,
			       "a step is an object with one of command, read, write, host, "
			       "template, secret, read_volume and write_volume");
}

static int read_step(json_t *object, struct buf *steps, struct problem *problem)
{
	cleanup_buf struct buf words = BUF_INIT(DEED_BYTES_MAX);
	struct step step = { 0 };
	char cwd[PATH_MAX];

	if (read_kind(object, &step, problem) < 0 ||
	    field_name(object, "user", step.user, sizeof(step.user), problem) < 0 ||
	    field_name(object, "cwd", cwd, sizeof(cwd), problem) < 0)
		return -EINVAL;

	const json_t *value = field_of(object, step_name(step.kind));
	int r = step.kind == STEP_COMMAND ? read_command(value, &words, problem) :
					    read_word(value, step.kind, &words, problem);

	step.words = buf_span(&words);
	step.cwd = span_of(cwd, cwd[0] ? strlen(cwd) + 1 : 0);
	return r ?: check_room(wire_encode(step_fields, &step, steps), problem);
}

int plan_steps_read(const json_t *list, struct buf *steps, struct problem *problem)
{
	size_t count = json_array_size(list);

	if (count == 0 || count > PLAN_STEPS_MAX)
		return problem_invalid(problem, "steps must be a list of 1 to %d steps",
				       PLAN_STEPS_MAX);
	for (size_t i = 0; i < count; i++) {
		struct problem own;

		if (read_step(json_array_get(list, i), steps, &own) < 0)
			return problem_set(problem, own.code, "step %zu: %s", i + 1, own.message);
	}
	return 0;
}
