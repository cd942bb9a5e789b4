/* The channel by which the broker opens streams. What is wrong with a message costs only that one. */
#pragma once

#include "supervisor/vmm/streams.h"

/*
 * Takes one message. A stream that it opens is watched in epoll, and one that it cannot is told why.
 * Returns 1 if it opened one, 0 if not, -EAGAIN if none waits, or -EPIPE if none can come.
 */
int door_answer(int door, struct streams *all, int epoll);
