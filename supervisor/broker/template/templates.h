/* Passing each question about users' templates to the part that answers it, and moving those parts on. */
#pragma once

#include "supervisor/broker/broker.h"

void templates_init(struct broker *b);
void templates_done(struct broker *b);

/* For BROKER_ASK_TEMPLATE. The second is for TEMPLATE_BUILD_START, and may take the recipe. */
void templates_ask(struct broker *b, const struct broker_msg *m);
void templates_ask_with(struct broker *b, const struct broker_msg *m, int *recipe);
/* Returns when it is next due. */
uint64_t templates_tend(struct broker *b);

/* To be recorded. It borrows both. */
struct operation template_operation(const struct peer *peer, const struct template_request *q);
/* Records the refusal, within the ration of callers who are not holders, and sends it. */
void template_refuse(struct broker *b, const struct broker_msg *m, const struct refusal *obstacle);
