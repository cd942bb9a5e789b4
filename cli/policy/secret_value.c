#include "cli/policy/secret_value.h"

#include <poll.h>
#include <stdio.h>
#include <termios.h>

#include "cli/local/files.h"
#include "cli/local/undo.h"
#include "lib/text/byte_order_mark.h"
#include "lib/text/json_bytes.h"

#define BACKSPACE '\b'

static struct termios usual;

struct span secret_value_trim(struct span text)
{
	size_t mark = byte_order_mark_len(text);

	if (mark > 0)
		text = span_of(text.data + mark, text.len - mark);
	if (text.len > 0 && text.data[text.len - 1] == '\n')
		text.len -= text.len > 1 && text.data[text.len - 2] == '\r' ? 2 : 1;
	return text;
}

/* What was pasted after the line is dropped, or the shell would run it. */
static void put_back(void)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
}

/* The kernel's own editing would cut a line at 4095 bytes, and say nothing. */
static int read_keys(struct buf *text)
{
	int r = 0;
	ssize_t n;
	uint8_t key;

	while ((n = read(STDIN_FILENO, &key, 1)) == 1 && key != '\n' && key != usual.c_cc[VEOF]) {
		if (key == usual.c_cc[VKILL]) {
			text->len = 0;
		} else if (key == usual.c_cc[VERASE] || key == BACKSPACE) {
			text->len = utf8_whole(span_of(text->data, text->len - (text->len > 0)));
		} else {
			r = r ?: buf_put(text, &key, 1);
		}
	}
	return n < 0 ? -errno : r;
}

static int ask(const char *prompt, struct buf *text, struct error *err)
{
	if (tcgetattr(STDIN_FILENO, &usual) < 0)
		return fail(err, -errno, "cannot use the terminal: %m");

	struct termios quiet = usual;

	quiet.c_lflag &= ~(ECHO | ICANON);
	quiet.c_iflag |= ICRNL;
	quiet.c_cc[VMIN] = 1;
	quiet.c_cc[VTIME] = 0;
	/* After a stop, the shell would turn the echo back on. */
	quiet.c_cc[VSUSP] = _POSIX_VDISABLE;
	undo_on_signal(UNDO_TERMINAL, put_back);
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet) < 0)
		return fail(err, -errno, "cannot use the terminal: %m");
	fputs(prompt, stderr);
	fflush(stderr);

	int r = read_keys(text);
	bool more = poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) == 1;

	put_back();
	fputc('\n', stderr);
	if (r < 0)
		return fail(err, r, "cannot read the terminal: %s", strerror(-r));
	return more ? fail(err, -EINVAL, "more than one line was pasted; a value is one line") : 0;
}

int secret_value_read(const char *path, const char *prompt, struct buf *text, struct span *value,
		      struct error *err)
{
	bool from_stdin = !path || strcmp(path, "-") == 0;

	*text = BUF_INIT(SECRET_VALUE_MAX + strlen(BYTE_ORDER_MARK "\r\n"));
	if (buf_reserve(text, text->max) < 0)
		return fail(err, -ENOMEM, "out of memory");

	int r = from_stdin && isatty(STDIN_FILENO) ? ask(prompt, text, err) :
						     files_read(path ?: "-", text, err);

	if (r == -EMSGSIZE)
		return fail(err, r, "the value is over %llu KiB", SECRET_VALUE_MAX / KIB);
	if (r < 0)
		return r;
	*value = secret_value_trim(buf_span(text));
	if (!utf8_valid(*value))
		return fail(err, -EILSEQ, "the value is not UTF-8 text; save it as that");
	if (value->len > 0 && secret_value_check(*value, err) < 0)
		return fail(err, -EINVAL, "the value cannot be stored: %s", err->text);
	return 0;
}
