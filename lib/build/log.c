#include "lib/build/log.h"

#include <utf8proc.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/msg/agent_files_msg.h"
#include "lib/msg/frame.h"

#define FRAME_MAX (BUILD_LINE_MAX + 64)
#define READ_BYTES (64 * KIB)
#define ESCAPE 0x1b

const char *const build_level_names[BUILD_LEVELS] = { "debug", "info", "warn", "error" };

struct stored {
	uint64_t time_ms;
	uint32_t level, step;
	struct span text;
};

static void stored_fields(struct wire *w, void *message)
{
	struct stored *s = message;

	wire_bounded(w, &s->time_ms, ENTRY_TIME_MAX_MS);
	wire_count(w, &s->level, BUILD_LEVELS - 1);
	wire_u32(w, &s->step);
	wire_span(w, &s->text, BUILD_LINE_MAX);
}

/* The length of a control sequence (ECMA-48, 5.4), such as a colour, or 0 if none starts here. */
static size_t sequence_at(struct cursor c)
{
	size_t len = 2;

	if (c.left < len || c.at[0] != ESCAPE || c.at[1] != '[')
		return 0;
	while (len < c.left && c.at[len] >= ' ' && c.at[len] < '@')
		len++;
	return len < c.left && c.at[len] >= '@' && c.at[len] <= '~' ? len + 1 : 0;
}

static bool is_harmless(int32_t c)
{
	bool control = c < ' ' || (c >= 0x7f && c <= 0x9f);
	/* Line and paragraph separators, and those that reorder text. */
	bool layout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

	return c == '\t' || !(control || layout);
}

void build_line_clean(char *out, size_t size, struct span raw)
{
	struct cursor rest = cursor_of(raw);
	size_t len = 0;

	while (rest.left > 0) {
		struct span piece;
		int32_t c = -1;

		cursor_take(&rest, sequence_at(rest), &piece);
		if (piece.len > 0)
			continue;

		ssize_t width = utf8proc_iterate(rest.at, (ssize_t)rest.left, &c);

		cursor_take(&rest, MAX(width, 1), &piece);
		if (width < 0 || !is_harmless(c))
			piece = span_text("?");
		if (piece.len >= size - len)
			break;
		memcpy(out + len, piece.data, piece.len);
		len += piece.len;
	}
	out[len] = '\0';
}

int build_log_put(int fd, enum build_level level, uint32_t step, struct span text)
{
	cleanup_buf struct buf frame = BUF_INIT(FRAME_MAX);
	char line[BUILD_LINE_MAX + 1];

	build_line_clean(line, sizeof(line), text);

	struct stored s = { realtime_ms(), level, step, span_text(line) };
	int r = frame_put(&frame, stored_fields, &s) ?: write_all(fd, frame.data, frame.len);

	return r ?: (int)frame.len;
}

static bool read_more(struct build_log_reader *reader)
{
	size_t len = MIN(READ_BYTES, BUILD_LOG_MAX - reader->offset);
	struct buf *b = &reader->bytes;

	if (buf_reserve(b, len) < 0)
		return false;

	ssize_t n = pread(reader->fd, b->data + b->len, len, (off_t)reader->offset);

	if (n <= 0)
		return false;
	b->len += n;
	reader->offset += n;
	return true;
}

/* The text lasts until the next call. */
static bool take_stored(struct build_log_reader *reader, struct stored *s)
{
	int len;

	while ((len = frame_take(buf_span(&reader->bytes), FRAME_MAX, stored_fields, s)) == 0)
		if (!read_more(reader))
			return false;
	if (len < 0)
		return false;
	buf_drop(&reader->bytes, len);
	reader->next++;
	return true;
}

void build_log_open(struct build_log_reader *reader, int fd, uint32_t after)
{
	struct stored passed;

	*reader = (struct build_log_reader){ .fd = fd, .bytes = BUF_INIT(READ_BYTES + FRAME_MAX) };
	while (reader->next < after && take_stored(reader, &passed))
		continue;
}

bool build_log_next(struct build_log_reader *reader, struct build_entry *entry)
{
	struct stored s;

	if (!take_stored(reader, &s))
		return false;
	entry->time_ms = s.time_ms;
	entry->level = s.level;
	entry->step = s.step;
	build_line_clean(entry->text, sizeof(entry->text), s.text);
	return true;
}

void build_log_close(struct build_log_reader *reader)
{
	buf_done(&reader->bytes);
}
