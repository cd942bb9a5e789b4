#include "cli/policy/policy_text.h"

#include "cli/node/config_file.h"
#include "cli/terminal/text.h"
#include "lib/policy/policy.h"

#define EXIT_DENY 3
#define EXIT_ASK 4

int policy_text_read(const char *path, struct buf *text, struct error *err)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX);
	struct config_mistakes mistakes = {};

	text->max = POLICY_TEXT_MAX;

	int r = files_read(path, text, err);
	struct span checked = buf_span(text);

	r = r ?: text_of_file(path, &checked, err);
	r = r ?: policy_compile(buf_span(text), &policy, &mistakes, err);
	if (mistakes.count > 0)
		return config_file_report(path, &mistakes, err);
	if (r == 0 && policy.len == 0)
		say("warning: %s is empty, and so restricts nothing", path);
	return r;
}

int policy_verdict_status(const char *verdict)
{
	if (strcmp(verdict, "allow") == 0)
		return 0;
	return strcmp(verdict, "ask") == 0 ? EXIT_ASK : EXIT_DENY;
}
