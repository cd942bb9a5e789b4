/* What all tenants have stored, for an operator who moves it or backs it up. */
#pragma once

#include "supervisor/broker/broker.h"

/* For STORAGE_INVENTORY. */
void holdings_ask(struct broker *b, const struct broker_msg *m);

/* The paused sandbox, checkpoint or volume whose id is the request's name. Or NULL, and why. */
struct entry *holding_named(const struct broker *b, const struct broker_msg *m,
			    struct refusal *obstacle);
