/* Answering a client who lists, stores or deletes secrets. */
#pragma once

#include "supervisor/broker/broker.h"

/* Each store holds up the broker until the disk has it, so a tenant's are rationed. */
#define SECRET_STORES_PER_S 10
#define SECRET_STORES_AT_ONCE 200

void ask_secret(struct broker *b, const struct broker_msg *m);
