/* Playing the broker's part in questions about stored things. */
#pragma once

#include "tests/gateway/rig.h"

/* The line is a method and a target, and the body has ' for ". */
void client_ask(struct client *c, const char *line, const char *body);

/* As broker_expect(). */
const struct broker_msg *broker_expect_storage(enum storage_action action);
void broker_refuse(uint64_t id, enum refusal_reason reason);
/* A BROKER_STORED with one record, or with none for NULL. It lasts until the next call. */
const struct broker_msg *stored_answer(uint64_t id, wire_fn *fields, const void *record, bool more);
