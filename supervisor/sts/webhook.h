/* Announces each `held` record to a webhook, signed as Standard Webhooks lays out. */
#pragma once

#include <jansson.h>

#include "supervisor/sts/herald.h"

/* The record, for the caller, if it is of an approval that has not expired by then. Else NULL. */
json_t *webhook_news(struct span record, uint64_t now_ms);
/* Appends the whole request for that, and a NUL. Returns 0 or a negative errno. */
int webhook_put_request(struct buf *out, const struct herald_order *order, json_t *news,
			uint64_t now_ms);
/* Posts it until the server has taken it, or it is given up, which is logged. It blocks. */
void webhook_tell(struct round *r, json_t *news);

_Noreturn void webhook_announce(struct round *r);
