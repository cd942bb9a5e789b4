#include "cli/sandbox/log_lines.h"

#include "cli/api/reply.h"
#include "cli/terminal/text.h"

void log_lines_end(struct log_lines *lines)
{
	if (lines->open)
		fputc('\n', lines->out);
	lines->open = lines->held_return = false;
}

static void begin_line(struct log_lines *lines, const json_t *entry)
{
	char pid[24] = "-", prefix[128];

	if (lines->pid)
		snprintf(pid, sizeof(pid), "%llu", lines->pid);
	snprintf(prefix, sizeof(prefix), "%.32s %5s %-7s ", json_text(entry, "time"), pid,
		 lines->kind);
	text_put_harmless(lines->out, span_text(prefix));
	lines->open = true;
}

/* A terminal ends its lines with CRLF, and the two may come in different entries. */
static void put_piece(struct log_lines *lines, struct span piece)
{
	if (piece.len == 0)
		return;
	if (lines->held_return)
		text_put_harmless(lines->out, span_text("\r"));
	lines->held_return = piece.data[piece.len - 1] == '\r';
	text_put_harmless(lines->out, span_of(piece.data, piece.len - lines->held_return));
}

void log_lines_put(struct log_lines *lines, const json_t *entry)
{
	const char *kind = json_text(entry, "kind");
	bool is_output = strcmp(kind, "stdout") == 0 || strcmp(kind, "stderr") == 0;
	struct span text = json_span(json_object_get(entry, "text"));

	if (json_count(entry, "pid") != lines->pid || strcmp(kind, lines->kind) != 0)
		log_lines_end(lines);
	lines->pid = json_count(entry, "pid");
	snprintf(lines->kind, sizeof(lines->kind), "%s", kind);
	for (size_t at = 0; at < text.len;) {
		const uint8_t *end = memchr(text.data + at, '\n', text.len - at);
		size_t len = end ? (size_t)(end - text.data) - at : text.len - at;

		if (!lines->open)
			begin_line(lines, entry);
		put_piece(lines, span_of(text.data + at, len));
		if (end)
			log_lines_end(lines);
		at += len + 1;
	}
	if (!is_output)
		log_lines_end(lines);
}
