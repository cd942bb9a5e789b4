/*
 * The questions of one egress (lib/egress/link_msg.h). Each is approved if it must be, then its host's
 * labels are brought in, then it is recorded, and only then answered. So one that is denied labels nothing.
 */
#pragma once

#include "lib/egress/link_msg.h"
#include "supervisor/broker/broker.h"

/* Of those that wait, for each egress: more than one for each connection, with ordinary paths. */
#define CONSENTS_BYTES_MAX MIB

struct link;

/* For LINK_QUESTION and LINK_WITHDRAW. */
void consents_ask(struct broker *b, struct link *link, uint64_t id, const struct link_question *q);
void consents_withdraw(struct link *link, uint64_t id);
/* After anything that they may wait for: an approver's answer, or a volume's labels. */
void consents_advance(struct broker *b, struct link *link);
/* Sends the answers that are due. Returns false if some must wait for room. */
bool consents_answer(struct link *link);
void consents_done(struct link *link);
