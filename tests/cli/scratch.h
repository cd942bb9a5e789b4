/* A temporary working directory for each test, and commands run in it as `kiln` would run them. */
#pragma once

#include <sys/types.h>

#include "cli/command.h"

/* For cmocka. The first also clears the variables that set `kiln` up, and makes the directory HOME. */
int scratch_enter(void **state);
int scratch_leave(void **state);
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)

void scratch_write(const char *path, const char *text, mode_t mode);
/* The file's text, until the next call. */
const char *scratch_read(const char *path);
/* Waits until "out" or "err" holds the text, and returns what follows that. */
const char *scratch_await(const char *path, const char *text);

/*
 * Starts the command in a child with the words, which end with NULL. Input is the descriptor, or
 * nothing if that is -1; output is the descriptor, or the file "out"; errors go to the file "err".
 */
pid_t scratch_start(const struct command *command, int input, int output, const char *const *words);
/* Its exit status, or 128 and the signal. */
int scratch_wait(pid_t child);

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define RUN(command, ...) scratch_wait(scratch_start(&(command), -1, -1, WORDS(__VA_ARGS__)))
#define START(command, ...) scratch_start(&(command), -1, -1, WORDS(__VA_ARGS__))

#define assert_out(part) assert_contains(scratch_read("out"), part)
#define assert_err(part) assert_contains(scratch_read("err"), part)
