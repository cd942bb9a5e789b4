/* What `kiln run`, `exec` and `shell` are asked to run, and the options that they share. */
#pragma once

#include "cli/command.h"
#include "cli/sandbox/put.h"
#include "cli/terminal/terminal.h"

#define RUN_TIMEOUT_DEFAULT_MS (10ULL * 60 * 1000)
/* Of each output, when it is to be printed as JSON. */
#define RUN_CAPTURE_BYTES MIB

enum {
	OPTION_TIMEOUT = 256,
	OPTION_PUT,
	OPTION_GET,
	OPTION_USER,
	OPTION_CWD
};

// clang-format off
#define RUN_CONTEXT_OPTIONS \
	{ "env", required_argument, NULL, 'e' }, \
	{ "user", required_argument, NULL, OPTION_USER }, \
	{ "cwd", required_argument, NULL, OPTION_CWD }
#define RUN_OPTIONS \
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT }, \
	{ "put", required_argument, NULL, OPTION_PUT }, \
	{ "get", required_argument, NULL, OPTION_GET }, \
	RUN_CONTEXT_OPTIONS
// clang-format on
#define RUN_CONTEXT_HELP                                                    \
	"  -e, --env NAME=VALUE  set a variable\n"                          \
	"  --user U              run as U (default: the template's user)\n" \
	"  --cwd DIR             run in DIR (default: the project, or the account's home)\n"
#define RUN_HELP                                                                          \
	"  --put LOCAL:PATH      first copy a file or directory to PATH in the sandbox\n" \
	"  --get PATH            afterwards copy a file, directory or glob to this directory\n" RUN_CONTEXT_HELP
#define RUN_STATUS_HELP                                                                        \
	"--put, --get and -e may be repeated. Input and output are streamed, byte for byte.\n" \
	"The exit status is the command's, 128 + N after signal N, 124 after a timeout, and\n" \
	"125 if kiln itself failed or a --get did.\n"

struct run_order {
	const char *sandbox; /* its id, or NULL for a fresh one */
	json_t *request, *argv, *env, *patterns;
	struct put put;
	uint64_t timeout_ms; /* 0 for none */
	bool timeout_given;
	bool terminal;
	struct terminal_size size; /* as the request gives it */
	bool as_json;		   /* output is kept, and printed with the result */
	const char *results_dir;   /* for the rich results of its code, or NULL */
	bool hangs_up; /* when we are ended, the command is not: it only loses its terminal */
	bool outlives_signal; /* run_attended() returns, and its caller dies of the signal */
	int lost;	      /* not 0 once jansson has run out of memory */
};

#define cleanup_run_order __attribute__((cleanup(run_order_done)))

struct run_order run_order_new(void);
void run_order_done(struct run_order *order);

/* Takes one of RUN_OPTIONS. A timeout of 0 is a mistake unless may_be_endless. */
int run_order_option(struct run_order *order, int option, bool may_be_endless, struct error *err);
/* Sets a field of the request, and takes the reference. */
void run_order_set(struct run_order *order, const char *name, json_t *value);
/* Completes the request. NULL follows the last word. */
int run_order_finish(struct run_order *order, const char *const *words, struct error *err);
