/* Raw bytes both ways, once a connection has been upgraded. */
#pragma once

#include "cli/tunnel/leg.h"

/* Passes on what there is room for, and each side's half-close. Says whether anything changed. */
bool splice_move(struct leg *client, struct leg *node);
/* If it is over, closes both and returns true. One side's cut is a reset for the other. */
bool splice_ended(struct leg **client, struct leg **node);
