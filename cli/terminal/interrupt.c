#include "cli/terminal/interrupt.h"

#include <fcntl.h>
#include <signal.h>

#include "lib/util.h"

static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM };
static struct sigaction before[ARRAY_LEN(endings)];
static volatile sig_atomic_t first, count;
static int wake[2] = { -1, -1 };

static void on_signal(int number)
{
	int saved = errno;

	if (number != SIGWINCH) {
		/* The timer also frees a write that began just after the signal. */
		if (!first)
			alarm(INTERRUPT_GRACE_S);
		first = first ?: number;
		count++;
	}
	/* If the pipe is full, it is readable already. */
	if (write(wake[1], "", 1) < 0)
		errno = saved;
}

int interrupt_catch(struct error *err)
{
	struct sigaction action = { .sa_handler = on_signal };

	if (pipe2(wake, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail(err, -errno, "cannot watch for signals: %m");
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
		sigaction(endings[i], NULL, &before[i]);
		if (before[i].sa_handler != SIG_IGN || endings[i] == SIGALRM)
			sigaction(endings[i], &action, NULL);
	}
	action.sa_flags = SA_RESTART;
	sigaction(SIGWINCH, &action, NULL);
	return wake[0];
}

void interrupt_drain(void)
{
	char bytes[64];

	while (read(wake[0], bytes, sizeof(bytes)) > 0)
		continue;
}

int interrupt_signal(void)
{
	return first;
}

int interrupt_count(void)
{
	return count;
}

void interrupt_release(void)
{
	if (first)
		alarm(0);
	for (size_t i = 0; wake[0] >= 0 && i < ARRAY_LEN(endings); i++)
		sigaction(endings[i], &before[i], NULL);
}
