/* What the broker sends. A message that is lost leaves it broken. */
#pragma once

#include "supervisor/broker/broker.h"

void tell_core(struct broker *b, const struct core_msg *m, const struct channel_fds *fds);
/* Whether the gateway that asked is still linked. */
bool gateway_is_there(struct broker *b, uint64_t id);
/* These go to the gateway that asked, if it is there. */
void tell_gateway(struct broker *b, const struct broker_msg *m, const struct channel_fds *fds);
void tell_refusal(struct broker *b, uint64_t id, const struct refusal *refusal);
/* A BROKER_REPLY. The second encodes its body, which must fit in BODY_BYTES_MAX. */
void tell_reply(struct broker *b, uint64_t id, struct span body, const struct channel_fds *fds);
void tell_encoded(struct broker *b, uint64_t id, wire_fn *fields, const void *body,
		  const struct channel_fds *fds);
/* To each that is linked, unasked. It sets the id. */
void tell_gateways(struct broker *b, struct broker_msg *m);
/* It lasts until the next call. */
const struct broker_msg *refusal_message(uint64_t id, const struct refusal *refusal);

/* Writes to a new stream, which has room for it all. Returns 0 or a negative errno, and breaks nothing. */
int tell_stream(int stream, struct span bytes);

/* Whether the operation may go ahead, by authorise(). If not, the gateway has been told why. */
bool permit(struct broker *b, uint64_t id, const struct operation *op);
