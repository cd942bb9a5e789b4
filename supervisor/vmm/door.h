/* The channel by which the broker opens streams. What is wrong with a message costs only that one. */
#pragma once

#include "lib/msg/channel.h"
#include "lib/msg/vmm_msg.h"
#include "supervisor/vmm/device/streams.h"

/* Returns 1 with a message, 0 if it took a bad one, -EAGAIN if none waits, or -EPIPE if none can come. */
int door_take(int door, struct vmm_msg *m, struct channel_fds *fds);

/*
 * For a VMM_OPEN's descriptors. A stream that it opens is watched in epoll, and one that it cannot is
 * told why. Returns whether it opened one.
 */
bool door_open(struct streams *all, struct channel_fds *fds, int epoll);
