#include "supervisor/gateway/run/process_field.h"

#include <signal.h>
#include <stdio.h>

#include "supervisor/gateway/json/json_load.h"

int field_object(json_t *value, const char *label, const char *const *names,
		 struct problem *problem)
{
	if (!json_is_object(value))
		return problem_invalid(problem, "%s must be an object", label);
	return json_check_members(value, names, label, problem);
}

int field_size(json_t *value, const char *label, struct terminal_size *size,
	       struct problem *problem)
{
	static const char *const names[] = { "cols", "rows", NULL };
	uint64_t cols = 0, rows = 0;

	if (field_object(value, label, names, problem) < 0 ||
	    field_number(field_of(value, "cols"), "cols", 0, UINT16_MAX, &cols, problem) < 0 ||
	    field_number(field_of(value, "rows"), "rows", 0, UINT16_MAX, &rows, problem) < 0)
		return -EINVAL;
	*size = (struct terminal_size){ cols, rows };
	return 0;
}

int put_resize(json_t *size, const char *label, struct buf *frames, struct problem *problem)
{
	struct process_msg m;

	m.type = PROCESS_RESIZE;
	if (field_size(size, label, &m.size, problem) < 0)
		return -EINVAL;
	return field_check_room(process_msg_put(frames, &m), problem);
}

int put_signal(const json_t *number, struct buf *frames, struct problem *problem)
{
	struct process_msg m;
	uint64_t signal = 0;

	if (field_number(number ?: json_null(), "signal", 1, NSIG - 1, &signal, problem) < 0)
		return -EINVAL;
	m.type = PROCESS_SIGNAL;
	m.signal = signal;
	return field_check_room(process_msg_put(frames, &m), problem);
}

void record_word(char *text, size_t size, const char *word)
{
	size_t len = strlen(text), room = size - 1 - len;

	if (len > 0 && room > 0) {
		text[len++] = ' ';
		room--;
	}

	size_t taken = utf8_whole(span_of(word, strnlen(word, room)));

	memcpy(text + len, word, taken);
	text[len + taken] = '\0';
}

void selector_describe(const struct process_selector *which, char *text, size_t size)
{
	if (which->tag[0])
		snprintf(text, size, "tag %s", which->tag);
	else
		snprintf(text, size, "pid %u", which->pid);
}
