#include "cli/terminal/exact.h"

#include <utf8proc.h>

#include "lib/text/plain_text.h"

/* More of these in a row could push the rest out of sight. */
#define SPACES_MAX 32
#define LINE_ENDS_MAX 3
#define REPLACEMENT 0xfffd

struct pen {
	FILE *out;
	size_t column;
};

static void begin_line(struct pen *pen, const char *label, char mark)
{
	fprintf(pen->out, "  %-*s%c ", EXACT_LABEL_WIDTH, label, mark);
	pen->column = 0;
}

static void put_piece(struct pen *pen, const char *piece)
{
	if (pen->column + strlen(piece) > EXACT_TEXT_WIDTH) {
		fputc('\n', pen->out);
		begin_line(pen, "", '+');
	}
	fputs(piece, pen->out);
	pen->column += strlen(piece);
}

static utf8proc_int32_t take_character(struct cursor *rest)
{
	utf8proc_int32_t c;
	utf8proc_ssize_t len = utf8proc_iterate(rest->at, (utf8proc_ssize_t)rest->left, &c);
	struct span taken;

	cursor_take(rest, len > 0 ? len : 1, &taken);
	return len > 0 ? c : REPLACEMENT;
}

static size_t take_repeats(struct cursor *rest, utf8proc_int32_t c)
{
	size_t count = 0;

	for (struct cursor ahead = *rest; ahead.left > 0 && take_character(&ahead) == c; count++)
		*rest = ahead;
	return count;
}

static bool shows_as_it_is(utf8proc_int32_t c, size_t count, struct cursor rest)
{
	if (c == '\n')
		return count <= LINE_ENDS_MAX;
	if (c == ' ')
		return count <= SPACES_MAX && rest.left > 0 && rest.at[0] != '\n';
	if (c == '<')
		return rest.left < 2 || memcmp(rest.at, "U+", 2) != 0;
	return c > ' ' && c <= '~';
}

static void put_run(struct pen *pen, utf8proc_int32_t c, size_t count)
{
	for (; count > 0 && c != '\n'; count--)
		put_piece(pen, (char[]){ (char)c, '\0' });
	for (; count > 0; count--) {
		fputc('\n', pen->out);
		begin_line(pen, "", '|');
	}
}

void exact_put(FILE *out, const char *label, struct span text)
{
	char name[EXACT_LABEL_WIDTH + 1], piece[48];
	struct pen pen = { .out = out };

	plain_text(name, sizeof(name), span_text(label));
	begin_line(&pen, name, ':');
	for (struct cursor rest = cursor_of(text); rest.left > 0;) {
		utf8proc_int32_t c = take_character(&rest);
		size_t count = 1 + take_repeats(&rest, c);

		if (shows_as_it_is(c, count, rest)) {
			put_run(&pen, c, count);
			continue;
		}
		if (count > 1)
			snprintf(piece, sizeof(piece), "<U+%04X x%zu>", c, count);
		else
			snprintf(piece, sizeof(piece), "<U+%04X>", c);
		put_piece(&pen, piece);
	}
	fputc('\n', out);
}
