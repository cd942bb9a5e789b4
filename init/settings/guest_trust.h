/* Has every template's guests trust the node's egress CA. */
#pragma once

#include "lib/msg/plan.h"

/*
 * Starts each template's setup with a TRUST for the certificate, which so becomes part of its bake's
 * key. The plan borrows the new scripts from the buffer, which starts empty.
 */
int plan_add_trust(struct plan *plan, struct span certificate, struct buf *scripts,
		   struct error *err);
