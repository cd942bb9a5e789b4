/* The steps of a client's plan. No I/O. */
#pragma once

#include "lib/policy/step.h"
#include "supervisor/gateway/problem.h"

/* Appends to steps, which starts as BUF_INIT(PLAN_BYTES_MAX). Returns 0, or a negative errno. */
int plan_steps_read(const json_t *list, struct buf *steps, struct problem *problem);
