/* Adding a level to a sandbox that runs. */
#pragma once

#include "supervisor/broker/broker.h"

/* Answers USE_NARROW, once the level binds the sandbox and its descendants. That may end them. */
void narrow_sandbox(struct broker *b, const struct broker_msg *m, const struct operation *op,
		    struct sandbox *s);
