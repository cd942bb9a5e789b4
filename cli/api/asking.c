#include "cli/api/asking.h"

#include <stdio.h>

#include "cli/command.h"
#include "cli/tunnel/api_key.h"
#include "lib/msg/key_msg.h"
#include "lib/policy/labels.h"

#define BOTH_LABELS "private, untrusted"

static const char *task_option;
static uint32_t labels;

void asking_set_task(const char *task)
{
	if (!task_is_sound(task))
		usage_error("--task takes " TASK_FORM);
	task_option = task;
}

void asking_add_labels(const char *names)
{
	if (!labels_parse(names, &labels))
		usage_error("--label takes private or untrusted, not \"%s\"", names);
}

bool asking_has_labels(void)
{
	return labels;
}

const char *asking_key(void)
{
	const char *key = getenv("KILN_API_KEY");

	return key && looks_like_key(key) ? key : NULL;
}

const char *asking_task(struct error *err)
{
	const char *task = task_option ?: getenv("KILN_TASK") ?: "";

	if (!task[0] || task_is_sound(task))
		return task;
	fail(err, -EINVAL, "KILN_TASK must be " TASK_FORM);
	return NULL;
}

const char *asking_headers(struct error *err)
{
	static char
		lines[sizeof(KEY_HEADER TASK_HEADER LABEL_HEADER ": \r\n: \r\n: \r\n" BOTH_LABELS) +
		      KEY_TEXT_SIZE + TASK_SIZE];
	const char *key = getenv("KILN_API_KEY") ?: "", *task = asking_task(err);
	struct api_key tunnels;
	int len = 0;

	lines[0] = '\0';
	/* To go on without it would be to act with all that the certificate may do. */
	if (key[0] && !asking_key() && api_key_parse(span_text(key), &tunnels, err) < 0) {
		fail(err, -EINVAL,
		     "KILN_API_KEY is neither a minted key, which is " KEY_PREFIX
		     " and %d hexadecimal digits with nothing around them, nor a tunnel's",
		     KEY_DIGITS);
		return NULL;
	}
	if (!task)
		return NULL;
	if (asking_key())
		len = snprintf(lines, sizeof(lines), KEY_HEADER ": %s\r\n", key);
	if (task[0])
		len += snprintf(lines + len, sizeof(lines) - len, TASK_HEADER ": %s\r\n", task);
	if (labels)
		snprintf(lines + len, sizeof(lines) - len, LABEL_HEADER ": %s\r\n",
			 labels == LABELS_ALL	 ? BOTH_LABELS :
			 labels == LABEL_PRIVATE ? "private" :
						   "untrusted");
	return lines;
}
