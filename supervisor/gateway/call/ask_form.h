/* The message that each question to the broker becomes, and the answer that it calls for. No I/O. */
#pragma once

#include "supervisor/gateway/call/broker_link.h"

/* The message borrows the ask's spans. */
void ask_word(const struct ask *ask, struct broker_msg *m);
/* Returns 0 if that message fits the channel, or a negative errno with the problem. */
int ask_check_size(const struct ask *ask, struct problem *problem);
bool ask_is_answered_by(const struct ask *ask, const struct broker_msg *m, size_t fd_count);
