/* The kiln-builds that the broker has asked for. Each is killed once the broker closes its channel. */
#pragma once

#include "lib/msg/channel.h"

#define BUILD_FDS 3

/* For CORE_BUILD. If it cannot start, the log says why, and the broker sees the channel close. */
void builds_start(struct channel_fds *fds);
