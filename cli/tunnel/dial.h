/* Makes one connection to the node. */
#pragma once

#include "cli/api/endpoint.h"
#include "cli/tunnel/credential.h"
#include "cli/tunnel/leg.h"

/* Takes the connection, whose task it must set; or NULL, and words with the cause and the cure. */
typedef void dial_fn(void *context, struct leg *leg, const struct error *why);

/* Unless it returns -ENOMEM, it calls done, and never before it has returned. */
int dial_start(const struct endpoint *endpoint, const struct tunnel_credential *credential,
	       dial_fn *done, void *context);
