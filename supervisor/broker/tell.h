/* What the broker sends. A message that is lost leaves it broken. */
#pragma once

#include "supervisor/broker/broker.h"

void tell_core(struct broker *b, const struct core_msg *m, const struct channel_fds *fds);
/* Whether the gateway that asked is still linked. */
bool gateway_is_there(struct broker *b, uint64_t id);
/* These two go to the gateway that asked, if it is there. */
void tell_gateway(struct broker *b, const struct broker_msg *m, const struct channel_fds *fds);
void tell_refusal(struct broker *b, uint64_t id, const struct refusal *refusal);
/* It lasts until the next call. */
const struct broker_msg *refusal_message(uint64_t id, const struct refusal *refusal);

/* Whether the operation may go ahead, by authorise(). If not, the gateway has been told why. */
bool permit(struct broker *b, uint64_t id, const struct operation *op);
