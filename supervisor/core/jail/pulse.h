/*
 * Telling a process that hangs from one that is slow. It is pinged once a round, and hangs if for so
 * many rounds it neither takes the ping nor gets any work done. Rounds are counted, and not seconds,
 * so a node that was itself held up blames nobody.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PULSE_ROUND_S 5
#define PULSE_SILENT_ROUNDS 4
#define PULSE_SILENT_S (PULSE_SILENT_ROUNDS * PULSE_ROUND_S)

struct pulse {
	uint32_t silent_rounds;
	uint64_t work;
};

/* For a round in which its ping is still open. work is any number that changes while it works. */
static inline bool pulse_missed(struct pulse *p, uint64_t work)
{
	p->silent_rounds = p->silent_rounds > 0 && work == p->work ? p->silent_rounds + 1 : 1;
	p->work = work;
	return p->silent_rounds > PULSE_SILENT_ROUNDS;
}
