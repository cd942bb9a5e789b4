/* What holds of any request's key and task, and of any plan, for the tests and the fuzzer. */
#pragma once

#include "lib/cursor.h"

/* The bytes are strings: a header's name, its value, and so on. */
void check_asker(struct span headers);
/* Returns whether the text is a plan's body. */
bool check_plan(struct span text);
