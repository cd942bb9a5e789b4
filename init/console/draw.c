#include "init/console/draw.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/text/plain_text.h"

/* A label or a time of day, and a space. What is left of 80 columns just holds a fingerprint. */
#define INDENT 9
#define SCREEN_ROWS_MIN 25
#define LOG_ROWS_MIN 4
/* The title, the row under it, and the rule above the log. */
#define FRAME_ROWS 3
#define PLAIN_ROWS_MAX 40
#define CUT "..."

#define RESET "\033[0m"
#define TITLE_COLOUR "\033[1;37;44m"
#define LABEL_COLOUR "\033[0;36m"
/* The cursor off, and no blanking or powering down after any time. */
#define SET_UP "\033[?25l\033[9;0]\033[14;0]"
#define RULE "\xe2\x94\x80"

static const char *const tone_colours[] = {
	[TONE_PLAIN] = RESET,	       [TONE_STRONG] = "\033[1;37m", [TONE_GOOD] = "\033[1;32m",
	[TONE_WARNING] = "\033[1;33m", [TONE_BAD] = "\033[1;31m",
};

struct row {
	const char *label;
	enum tone tone;
	const char *text;
	int len;
	const char *end; /* CUT or nothing */
};

__attribute__((format(printf, 2, 3))) static void put(struct buf *out, const char *format, ...)
{
	char text[2 * SCREEN_COLUMNS_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	buf_put(out, text, strlen(text));
}

static void put_times(struct buf *out, const char *text, size_t count)
{
	while (count-- > 0)
		buf_put(out, text, strlen(text));
}

/* Takes one row of the text, up to a space if there is one, and returns its length. */
static int take_row(const char **text, size_t width)
{
	size_t len = strnlen(*text, width + 1);

	if (len > width) {
		const char *space = memrchr(*text + 1, ' ', width);

		len = space ? (size_t)(space - *text) : width;
	}
	*text += len + strspn(*text + len, " ");
	return (int)len;
}

static size_t count_rows(const char *text, size_t width)
{
	size_t count = 0;

	do {
		take_row(&text, width);
		count++;
	} while (*text);
	return count;
}

/* While there are too many rows, the longest item loses one. So each keeps its first. */
static size_t lay_out(const struct panel *panel, size_t width, struct row *rows, size_t max)
{
	size_t heights[PANEL_ITEMS_MAX] = { 0 }, total = 0, count = 0;

	for (size_t i = 0; i < panel->count; i++)
		total += heights[i] = count_rows(panel->items[i].text, width);
	for (; total > max; total--) {
		size_t longest = 0;

		for (size_t i = 1; i < panel->count; i++)
			if (heights[i] >= heights[longest])
				longest = i;
		heights[longest]--;
	}
	for (size_t i = 0; i < panel->count; i++) {
		const struct panel_item *item = &panel->items[i];
		const char *text = item->text;

		for (size_t n = 0; n < heights[i]; n++) {
			struct row *row = &rows[count++];
			bool cut = n + 1 == heights[i] && strlen(text) > width;

			*row = (struct row){ n == 0 ? item->label : "", item->tone, text, 0,
					     cut ? CUT : "" };
			row->len = take_row(&text, width - strlen(row->end));
		}
	}
	return count;
}

void draw_plain(struct buf *out, const struct panel *panel)
{
	struct row rows[PLAIN_ROWS_MAX];
	size_t count = lay_out(panel, PANEL_COLUMNS - INDENT, rows, ARRAY_LEN(rows));

	put(out, "---- %s ---- %s\n", panel->title, panel->clock);
	for (const struct row *row = rows; row < rows + count; row++)
		put(out, " %-*s%.*s%s\n", INDENT - 1, row->label, row->len, row->text, row->end);
	put(out, "----\n");
}

void recent_add(struct recent *recent, uint64_t time_s, const char *text)
{
	char *line = recent->lines[recent->count++ % ARRAY_LEN(recent->lines)];
	unsigned int second = time_s % 86400;
	int len = sprintf(line, "%02u:%02u:%02u", second / 3600, second / 60 % 60, second % 60) + 1;

	plain_text(line + len, sizeof(recent->lines[0]) - len, span_text(text));
}

static const char *recent_time(const struct recent *recent, size_t index)
{
	return recent->lines[index % ARRAY_LEN(recent->lines)];
}

static const char *recent_text(const struct recent *recent, size_t index)
{
	return strchr(recent_time(recent, index), '\0') + 1;
}

/* Erasing from a full row would take its last character. */
static void end_row(struct buf *out, size_t used, size_t columns)
{
	put(out, RESET "%s", used < columns ? "\033[K" : "");
}

/* Fills the rows from y on with as many lines as fit. Returns the row after them. */
static size_t draw_log(struct buf *out, const struct recent *recent, size_t columns, size_t y,
		       size_t rows)
{
	size_t width = columns - INDENT, first = recent->count, needed = 0;

	for (; first > 0; first--) {
		needed += count_rows(recent_text(recent, first - 1), width);
		if (y + needed > rows + 1 && first < recent->count)
			break;
	}
	for (size_t i = first; i < recent->count; i++) {
		const char *text = recent_text(recent, i), *time = recent_time(recent, i);

		for (; y <= rows && (*text || *time); time = "") {
			const char *start = text;
			int len = take_row(&text, width);

			put(out, "\033[%zuH" LABEL_COLOUR "%-*s" RESET "%.*s", y++, INDENT, time,
			    len, start);
			end_row(out, INDENT + len, columns);
		}
	}
	return y;
}

void draw_screen(struct buf *out, const struct panel *panel, const struct recent *recent,
		 size_t columns, size_t rows)
{
	struct row lines[SCREEN_ROWS_MAX];
	size_t y = 3;

	columns = MIN(MAX(columns, PANEL_COLUMNS), SCREEN_COLUMNS_MAX);
	rows = MIN(MAX(rows, SCREEN_ROWS_MIN), SCREEN_ROWS_MAX);

	size_t count = lay_out(panel, columns - INDENT, lines, rows - FRAME_ROWS - LOG_ROWS_MIN);
	int title_width = (int)(columns - strlen(panel->clock) - 2);

	put(out, SET_UP "\033[1H" TITLE_COLOUR " %-*.*s%s " RESET "\033[2H\033[K", title_width,
	    title_width, panel->title, panel->clock);
	for (const struct row *row = lines; row < lines + count; row++) {
		put(out, "\033[%zuH" LABEL_COLOUR " %-*s%s%.*s%s", y++, INDENT - 1, row->label,
		    tone_colours[row->tone], row->len, row->text, row->end);
		end_row(out, INDENT + row->len + strlen(row->end), columns);
	}
	put(out, "\033[%zuH" LABEL_COLOUR, y++);
	put_times(out, RULE, columns);
	put(out, RESET);
	y = draw_log(out, recent, columns, y, rows);
	/* The kernel prints where the cursor is left. A panic gets the whole screen, by scrolling. */
	put(out, "\033[%zuH%s", MIN(y, rows), y <= rows ? "\033[J" : "");
}
