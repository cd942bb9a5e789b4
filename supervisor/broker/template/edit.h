/* What a client can do to the versions that it has: resize, tag, untag and remove them. */
#pragma once

#include "supervisor/broker/broker.h"

/* Of one tenant, at once. */
#define TENANT_EDITS_MAX 256

/* For TEMPLATE_RESIZE, TEMPLATE_TAG, TEMPLATE_UNTAG and TEMPLATE_REMOVE. */
void edit_ask(struct broker *b, const struct broker_msg *m);
