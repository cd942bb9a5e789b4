/*
 * Moves an archive or an upload between the client and the depot, unread, and holds each back while
 * the other is behind.
 */
#pragma once

#include "lib/msg/storage_msg.h"
#include "lib/msg/template_msg.h"
#include "supervisor/gateway/routes.h"

/* Its caller is filled in. */
struct transfer_order {
	bool is_upload;
	struct template_request upload; /* a TEMPLATE_UPLOAD */
	struct storage_request storage; /* or else an export, an import, or a copy out or in */
};

/* Returns 0 and sees to the reply, or a negative errno with the problem. */
int transfer_start(const struct visit *v, const struct transfer_order *order,
		   struct problem *problem);
