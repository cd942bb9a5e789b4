/* The end of a run's or a create's wait: a slot or a refusal, put on record and told. */
#pragma once

#include "supervisor/broker/sandbox/request.h"

/* Neither frees the request. An errand hears of its refusal in place of a gateway. */
void request_refuse(struct broker *b, const struct request *request,
		    const struct refusal *obstacle);
/*
 * For a client's request. Returns false if it was refused after all. The slot is gone from the shelf
 * unless that was before anything had been put in it.
 */
bool request_grant(struct broker *b, struct request *request, struct warm_slot *slot,
		   enum sandbox_start start);
