/* Showing, applying and explaining the node's and the tenants' policies. */
#pragma once

#include "supervisor/broker/broker.h"

void ask_policy(struct broker *b, const struct broker_msg *m);
