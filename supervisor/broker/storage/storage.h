/* Passing each question about stored things to the part that answers it, and moving those parts on. */
#pragma once

#include "supervisor/broker/broker.h"

void storage_init(struct broker *b);
void storage_done(struct broker *b);

/* For BROKER_ASK_STORAGE. */
void storage_ask(struct broker *b, const struct broker_msg *m);
/* Does nothing unless b->stirred is set or something is due. Returns when that is next so. */
uint64_t storage_tend(struct broker *b);
