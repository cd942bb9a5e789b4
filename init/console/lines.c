#include "init/console/lines.h"

#include "lib/text/plain_text.h"

#define KERNEL_PREFIX "kernel: "
#define DIGITS_MAX 19

void splitter_flush(struct splitter *s, line_fn *take)
{
	char line[LOG_LINE_SIZE];
	size_t len = s->len;

	s->len = 0;
	/* A full buffer is one byte more than a line holds, which is what marks it as cut. */
	if (len > 0 && len < sizeof(s->raw) && s->raw[len - 1] == '\r')
		len--;
	if (plain_text(line, sizeof(line), span_of(s->raw, len)) > 0)
		take(line);
}

void splitter_feed(struct splitter *s, struct span bytes, line_fn *take)
{
	for (size_t i = 0; i < bytes.len; i++) {
		if (bytes.data[i] == '\n')
			splitter_flush(s, take);
		else if (s->len < sizeof(s->raw))
			s->raw[s->len++] = bytes.data[i];
	}
}

/* Takes what comes before the delimiter, and the delimiter. */
static int take_until(struct cursor *c, char delimiter, struct span *out)
{
	const uint8_t *end = c->left > 0 ? memchr(c->at, delimiter, c->left) : NULL;

	if (!end || cursor_take(c, end - c->at + 1, out) < 0)
		return -EBADMSG;
	out->len--;
	return 0;
}

static int take_number(struct cursor *c, uint64_t *number)
{
	struct span digits;

	if (take_until(c, ',', &digits) < 0 || digits.len == 0 || digits.len > DIGITS_MAX)
		return -EBADMSG;
	*number = 0;
	for (size_t i = 0; i < digits.len; i++) {
		if (digits.data[i] < '0' || digits.data[i] > '9')
			return -EBADMSG;
		*number = *number * 10 + (digits.data[i] - '0');
	}
	return 0;
}

/* "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT\n", and then lines that name the device. */
int kernel_line_parse(struct span record, struct kernel_line *line)
{
	struct cursor c = cursor_of(record);
	uint64_t priority, sequence, uptime_us;
	struct span flags, text;

	if (take_number(&c, &priority) < 0 || take_number(&c, &sequence) < 0 ||
	    take_number(&c, &uptime_us) < 0 || take_until(&c, ';', &flags) < 0 ||
	    take_until(&c, '\n', &text) < 0)
		return -EBADMSG;
	line->level = priority % 8;
	line->uptime_us = uptime_us;
	plain_text(stpcpy(line->text, KERNEL_PREFIX), sizeof(line->text) - strlen(KERNEL_PREFIX),
		   text);
	return 0;
}
