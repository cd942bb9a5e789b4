/* What the calls that ask the broker about stored things share. */
#pragma once

#include "supervisor/gateway/call/call.h"

#define STORED_BODY_MAX (16 * KIB)

struct stored_call {
	struct call call;
	struct storage_request request;
};

/* Asks for s->request, with this action and the request's caller, as call_ask() does. */
void stored_ask(struct stored_call *s, enum storage_action action);

/* Takes the one item of a BROKER_STORED. If it has none, the call ends and this returns false. */
bool stored_take(struct call *c, const struct broker_msg *answer, struct stored *stored);

/* Decodes the path's {name}. Returns 0, or a negative errno with the problem. */
int stored_path_name(const struct visit *v, char *name, size_t size, struct problem *problem);

/* A list of the route's variant, an enum item_kind: checkpoints or volumes, in either API. */
route_fn route_stored_list;
