/*
 * The errors that this gateway has given clients, counted for the node's metrics. The broker keeps the
 * sums of all gateways, and is told within TALLY_GAP_MS.
 */
#pragma once

#include <uv.h>

#include "lib/msg/figures_msg.h"
#include "supervisor/gateway/problem.h"

#define TALLY_GAP_MS 1000

/* The kinds before it are the problems' codes. */
#define TALLY_HANDSHAKE PROBLEM_CODES
_Static_assert(TALLY_HANDSHAKE < TALLY_KINDS, "each has a count");

void tally_init(uv_loop_t *loop);
void tally_done(void);
void tally_add(unsigned int kind);
/* Tells the broker now, so that the next question's answer has it all. */
void tally_flush(void);
