#include "cli/terminal/terminal.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "cli/local/undo.h"
#include "lib/file.h"
#include "lib/util.h"

/* The main screen, plain text, a cursor, usual keys, and no reports of mouse, focus or paste. */
#define USUAL_MODES                                                                            \
	"\033[?1047l\033[0m\033[?25h\033[?1l\033>\033[?1000l\033[?1002l\033[?1003l\033[?1006l" \
	"\033[?1004l\033[?2004l\r\n"
/* A terminal that takes nothing for so long goes without them. */
#define STALLED_MS 500

static struct termios usual, raw;
static volatile sig_atomic_t entered;

struct terminal_size terminal_size(void)
{
	struct winsize size;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0)
			return (struct terminal_size){ size.ws_col, size.ws_row };
	}
	return (struct terminal_size){ 80, 24 };
}

/* At once, since output may never drain; and never from the background, where it is not ours. */
static void put_back(void)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	if (entered && (foreground < 0 || foreground == getpgrp()))
		tcsetattr(STDIN_FILENO, TCSANOW, &usual);
}

static void on_stop(int number)
{
	int saved = errno;

	(void)number;
	put_back();
	raise(SIGSTOP);
	if (entered)
		tcsetattr(STDIN_FILENO, TCSANOW, &raw);
	raise(SIGWINCH);
	errno = saved;
}

int terminal_enter(struct error *err)
{
	struct sigaction stop = { .sa_handler = on_stop, .sa_flags = SA_RESTART };

	if (tcgetattr(STDIN_FILENO, &usual) < 0)
		return fail(err, -errno, "cannot use the terminal: %m");
	raw = usual;
	raw.c_iflag &= ~(IGNBRK | BRKINT | PARMRK | ISTRIP | INLCR | IGNCR | ICRNL | IXON);
	raw.c_oflag &= ~OPOST;
	raw.c_lflag &= ~(ECHO | ECHONL | ICANON | ISIG | IEXTEN);
	raw.c_cflag = (raw.c_cflag & ~(CSIZE | PARENB)) | CS8;
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	undo_on_signal(UNDO_TERMINAL, put_back);
	sigaction(SIGTSTP, &stop, NULL);
	entered = true;
	return tcsetattr(STDIN_FILENO, TCSANOW, &raw) < 0 ?
		       fail(err, -errno, "cannot use the terminal: %m") :
		       0;
}

void terminal_leave(bool cut_short)
{
	struct pollfd writable = { .fd = STDOUT_FILENO, .events = POLLOUT };
	bool was_entered = entered;

	put_back();
	entered = false;
	if (was_entered && cut_short && isatty(STDOUT_FILENO) &&
	    poll(&writable, 1, STALLED_MS) == 1)
		write_all(STDOUT_FILENO, USUAL_MODES, strlen(USUAL_MODES));
}
