/* Rehearses what terms add to the start of a command, so that a warm slot has those pages mapped. */
#pragma once

#include "guest/agent/process/context.h"

/* Runs nothing, and changes nothing that a command can see. A failure only leaves pages cold. */
void drill_terms(const struct context *defaults);
