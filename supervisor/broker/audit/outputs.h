/*
 * Keeps a sandbox's output past its end. From its first command on, the agent sends a copy of its log
 * as that grows. The broker holds the last of it, and stores that when the slot has gone. So an end,
 * whatever its cause, waits for nothing. A run's comes from the gateway.
 */
#pragma once

#include "supervisor/broker/broker.h"

/* Past this for all copies together, each is cut to an equal share of half as much. */
#define OUTPUT_COPIES_BYTES (32 * MIB)

/* Until this, none is kept. dir is borrowed, and -1 without a state disk. */
void outputs_open(struct broker *b, int dir);
void outputs_done(struct broker *b);

/* For a running sandbox. It does nothing if that is followed already, or cannot be. */
void outputs_follow(struct broker *b, const struct sandbox *s);
/* The same for one that is back from a save, if it was followed before. */
void outputs_follow_again(struct broker *b, const struct sandbox *s);
/* Stores whole frames. */
void outputs_keep(struct broker *b, struct standing *s, struct span frames);
void outputs_ask(struct broker *b, const struct broker_msg *m);
/* Returns 0, or a negative errno and a message. */
int outputs_erase(struct broker *b, const char *tenant, struct error *err);

/* What to poll, or -1; and when that is readable. */
int outputs_epoll(const struct broker *b);
void outputs_hear(struct broker *b);
/* Returns when it is next due. */
uint64_t outputs_tend(struct broker *b, uint64_t now_ms);
