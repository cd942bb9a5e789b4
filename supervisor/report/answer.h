/* The one request on standard input (lib/msg/admin.h), and its reply. */
#pragma once

#include <stdbool.h>

/* Has the process exit, with no reply, once its time is up. Call it before the seccomp filter. */
void answer_set_deadline(void);
/* For a support bundle, or else a page of the log. Blocks. Fails only if it can make no reply. */
int answer_request(bool bundle);
