/* What an approver asks for: to see approvals, and to answer one. */
#pragma once

#include "supervisor/broker/broker.h"

/* For BROKER_ASK_APPROVAL. */
void ask_approval(struct broker *b, const struct broker_msg *m);
