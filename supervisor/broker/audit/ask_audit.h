/* Who may read which records of the audit log. lib/audit/msg.h has the messages. */
#pragma once

#include "supervisor/broker/broker.h"

void ask_audit(struct broker *b, const struct broker_msg *m);
