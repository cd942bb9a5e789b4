/* Telling a plain command from a shell script, without running a shell. When in doubt it is a script. */
#pragma once

#include "lib/buf.h"

/*
 * Appends, as strings, the words that a POSIX shell or bash would make of the text. Returns 0; -EINVAL
 * if a shell would do more than remove quotes (expand, redirect, or run a list), or a quote is open; or
 * an error of buf_put(). After a failure words is unchanged. They take at most text.len + 1 bytes.
 */
int shell_split(struct span text, struct buf *words);

/* For a rule's words, in which an unquoted * and braces stand as they are. */
int shell_split_pattern(struct span text, struct buf *words);
/* As shell_split(), but also -EINVAL if the first word is a keyword, a builtin or an assignment. */
int shell_split_command(struct span text, struct buf *words);

/* By its last name. */
bool shell_is_shell(const char *program);
/* If the vector (strings) is a shell, perhaps told to log in, then -c and one text: that. Else NULL. */
const char *shell_script_of(struct span argv);
