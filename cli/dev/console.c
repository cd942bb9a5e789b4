#include "cli/dev/console.h"

#include "lib/util.h"

void console_done(struct console *console)
{
	close_fd(&console->fd);
	buf_done(&console->pending);
}

bool console_next(struct console *console, bool finished, struct span *line)
{
	struct buf *pending = &console->pending;
	const uint8_t *end;

	do {
		end = pending->len > 0 ? memchr(pending->data, '\n', pending->len) : NULL;
	} while (!end && buf_read(pending, console->fd, CONSOLE_LINE_MAX) > 0);
	if (!end && pending->len < (finished ? 1 : pending->max))
		return false;
	*line = span_of(pending->data, end ? (size_t)(end - pending->data) : pending->len);
	buf_drop(pending, line->len + (end ? 1 : 0));
	while (line->len > 0 && line->data[line->len - 1] == '\r')
		line->len--;
	return true;
}

static bool starts_with(struct span text, const char *prefix)
{
	return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static struct span after(struct span text, size_t len)
{
	return span_of(text.data + len, text.len - len);
}

/* Only the start of a line counts: the rest may quote a guest, whose kernel can panic too. */
enum console_kind console_classify(struct span line, struct span *words)
{
	const uint8_t *stamp_end = starts_with(line, "[") ? memmem(line.data, line.len, "] ", 2) :
							    NULL;

	*words = stamp_end ? after(line, stamp_end + 2 - line.data) : line;
	if (starts_with(*words, "Kernel panic"))
		return CONSOLE_PANIC;
	if (!starts_with(line, "kiln: "))
		return CONSOLE_OTHER;
	*words = after(line, strlen("kiln: "));
	if (starts_with(*words, "cannot start:"))
		return CONSOLE_CANNOT_START;
	if (starts_with(*words, "locked:"))
		return CONSOLE_LOCKED;
	if (starts_with(*words, "rebooting") || starts_with(*words, "version "))
		return CONSOLE_NEW_BOOT;
	return starts_with(*words, "ready") ? CONSOLE_READY : CONSOLE_PROGRESS;
}
