/* Having the pool keep warm just those versions that ask for it, whatever has changed them. */
#pragma once

#include "supervisor/broker/broker.h"

/* Does nothing unless the catalog's versions have changed. */
void warmth_tend(struct broker *b);
void warmth_done(struct broker *b);
