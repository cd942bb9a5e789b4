/* Reaching a volume's contents: through the sandbox that writes to it, or else through a helper. */
#pragma once

#include "supervisor/broker/sandbox/queue.h"

/* For STORAGE_READ, STORAGE_WRITE and STORAGE_PUSH, on the terms of volumes_ask(). */
void contents_ask(struct broker *b, const struct broker_msg *m);

/* For claims.c. The name of the template that helpers are made of; "" is the default. */
const char *contents_template(const struct node_status *node);
/* Turns a helper's run into the operation that it is for. */
void contents_describe(const struct storage_request *storage, const struct volume_mount *volume,
		       struct operation *op);
/* Answers and frees a held read or write, if a sandbox that is already running can serve it. */
bool contents_lead_to_writer(struct broker *b, struct request *held,
			     const struct storage_request *storage);
