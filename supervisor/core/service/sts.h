/* Runs a kiln-sts for each role that the broker wants assumed: a few at once, and the rest in turn. */
#pragma once

#include "lib/msg/channel.h"

/* For CORE_ASSUME. Takes both descriptors, and reads neither. */
void sts_enqueue(struct channel_fds *fds);
