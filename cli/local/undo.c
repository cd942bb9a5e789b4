#include "cli/local/undo.h"

#include <signal.h>

#include "lib/util.h"

static const int deadly[] = { SIGHUP,  SIGINT,	SIGQUIT, SIGILL,  SIGABRT, SIGBUS,  SIGFPE, SIGUSR1,
			      SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ };
static void (*volatile acts[UNDO_KINDS])(void);

/* The signal is blocked until this returns, and by then has its usual effect again. */
static void on_signal(int number)
{
	for (int i = 0; i < UNDO_KINDS; i++) {
		if (acts[i])
			acts[i]();
	}
	raise(number);
}

void undo_on_signal(enum undo_kind kind, void (*undo)(void))
{
	static bool installed;
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND }, old;

	acts[kind] = undo;
	for (size_t i = 0; !installed && i < ARRAY_LEN(deadly); i++) {
		if (sigaction(deadly[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(deadly[i], &action, NULL);
	}
	installed = true;
}
