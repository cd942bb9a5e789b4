/* Answering what a client asks of sandboxes that exist. */
#pragma once

#include "supervisor/broker/broker.h"

/* For BROKER_ASK_USE and BROKER_ASK_LIST. */
void use_sandbox(struct broker *b, const struct broker_msg *m);
void use_list(struct broker *b, const struct broker_msg *m);

/* Nothing is done through the stream unless the gateway gets its end, which is put in ours. */
bool use_open_stream(int door, const char *id, struct channel_fds *ours, struct refusal *obstacle);
