#include "guest/agent/last_words.h"

#include "lib/text/utf8.h"

/* Control characters become spaces, and runs of those one. Returns the new length. */
static size_t put_plain(char *text, size_t len, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i++) {
		bool blank = bytes.data[i] <= ' ' || bytes.data[i] == 0x7f;

		if (!blank || (len > 0 && text[len - 1] != ' '))
			text[len++] = blank ? ' ' : (char)bytes.data[i];
	}
	return len;
}

static void finish(char *text, size_t len)
{
	len = utf8_whole(span_of(text, len));
	text[len - (len > 0 && text[len - 1] == ' ')] = '\0';
}

static size_t held(const struct ring *ring)
{
	return ring->end - ring_start(ring);
}

static size_t put_tail(char *text, size_t len, const struct ring *ring, size_t bytes)
{
	uint64_t offset = ring->end - bytes;

	if (bytes > 0)
		offset += utf8_orphans(ring_piece(ring, offset));
	while (offset < ring->end) {
		struct span piece = ring_piece(ring, offset);

		len = put_plain(text, len, piece);
		offset += piece.len;
	}
	return len;
}

void last_words(const struct process *p, char *text, size_t size)
{
	const struct ring *out = &p->outputs[0].ring, *errors = &p->outputs[1].ring;
	size_t room = size - sizeof(" ");
	size_t of_errors = MIN(held(errors), room - MIN(held(out), room / 4));
	size_t len = put_tail(text, 0, out, MIN(held(out), room - of_errors));

	len = put_plain(text, len, span_text(" "));
	finish(text, put_tail(text, len, errors, of_errors));
}

void last_words_name(struct span argv, char *text, size_t size)
{
	finish(text, put_plain(text, 0, span_of(argv.data, MIN(argv.len, size - 1))));
}
