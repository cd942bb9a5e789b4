/*
 * The order of the queue. Tenants take turns: a request goes behind those of its own tenant, and behind
 * as many of each other's as that has had to wait for. No I/O.
 */
#pragma once

#include "supervisor/broker/sandbox/queue.h"

/* Gives one that is in b->runs its turn, and moves it there. */
void turns_place(struct broker *b, struct request *request);
/* In a full queue, another tenant's request that should make way for the newcomer; or NULL. */
struct request *turns_surplus(const struct broker *b, const struct request *newcomer);
