/* The part of `kiln doctor` that asks whether this machine can run a dev node. */
#pragma once

#include "cli/node/findings.h"

void dev_doctor(struct findings *f, bool node_runs);
