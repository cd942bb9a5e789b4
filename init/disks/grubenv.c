#include "init/disks/grubenv.h"

#include <stdio.h>

#include "lib/text/scan.h"
#include "lib/update/update_file.h"

#define HEAD "# GRUB Environment Block\n"

/* GRUB gives a backslash and a line end a meaning. */
static void copy_plain(char *to, size_t size, struct span text)
{
	size_t len = MIN(text.len, size - 1);

	for (size_t i = 0; i < len; i++)
		to[i] = isprint(text.data[i]) && text.data[i] != '\\' ? (char)text.data[i] : '?';
	to[len] = '\0';
}

static uint32_t number_of(const char *text, uint32_t max)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);

	return isdigit((unsigned char)text[0]) && !*end && number <= max ? number : 0;
}

static void take_variable(struct boot_choice *choice, struct span name, const char *value)
{
	bool is_slot = strcmp(value, "a") == 0 || strcmp(value, "b") == 0;

	if (span_equal(name, span_text("slot")) && is_slot)
		choice->slot[0] = value[0];
	else if (span_equal(name, span_text("try")) && is_slot)
		choice->try[0] = value[0];
	else if (span_equal(name, span_text("trial_s")))
		choice->trial_s = number_of(value, UPDATE_WAIT_MAX_S);
	else if (span_equal(name, span_text("templates")))
		choice->templates = number_of(value, UINT32_MAX);
	else if (span_equal(name, span_text("other_was_in_use")))
		choice->other_was_in_use = number_of(value, 1);
	else if (span_equal(name, span_text("update")))
		choice->last.number = number_of(value, UINT32_MAX);
	else if (span_equal(name, span_text("version")) && version_is_sound(value))
		copy_plain(choice->last.version, sizeof(choice->last.version), span_text(value));
	else if (span_equal(name, span_text("why")))
		copy_plain(choice->last.why, sizeof(choice->last.why), span_text(value));
	for (uint32_t i = 0; i < UPDATE_OUTCOMES; i++)
		if (span_equal(name, span_text("outcome")) &&
		    strcmp(value, update_outcome_names[i]) == 0)
			choice->last.outcome = i;
}

void grubenv_parse(struct span block, struct boot_choice *choice)
{
	struct cursor rest = cursor_of(block);
	char value[UPDATE_WHY_SIZE];

	memset(choice, 0, sizeof(*choice));
	while (rest.left > 0) {
		struct cursor line = cursor_of(cursor_until(&rest, '\n'));
		struct span name = cursor_until(&line, '=');

		copy_plain(value, sizeof(value), span_of(line.at, line.left));
		take_variable(choice, name, value);
	}
}

void grubenv_format(const struct boot_choice *choice, char block[GRUBENV_BYTES])
{
	const struct update_attempt *last = &choice->last;
	char why[UPDATE_WHY_SIZE];

	copy_plain(why, sizeof(why), span_text(last->why));

	int len = snprintf(block, GRUBENV_BYTES,
			   HEAD "slot=%s\ntry=%s\ntrial_s=%u\ntemplates=%u\nother_was_in_use=%d\n"
				"update=%u\nversion=%s\noutcome=%s\nwhy=%s\n",
			   choice->slot, choice->try, choice->trial_s, choice->templates,
			   choice->other_was_in_use, last->number, last->version,
			   update_outcome_names[last->outcome], why);

	memset(block + len, '#', GRUBENV_BYTES - len);
}
