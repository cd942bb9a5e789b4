/* The user's terminal, while it stands in for one in a sandbox. */
#pragma once

#include <stdbool.h>

#include "lib/text/json_bytes.h"

struct terminal_size {
	int cols, rows;
};

/* Of the first standard stream that is a terminal with a size; or else 80 by 24. */
struct terminal_size terminal_size(void);

static inline json_t *terminal_size_json(struct terminal_size size)
{
	return json_pack("{s:i,s:i}", "cols", size.cols, "rows", size.rows);
}

/*
 * Has standard input, which is a terminal, pass each key on as it is. A signal that kills or stops
 * the program puts it back first.
 */
int terminal_enter(struct error *err);
/* Puts it back, if it was entered. If cut_short, also undoes what a full-screen program had set. */
void terminal_leave(bool cut_short);
