/* A run or a create that has other nodes to try asks, in its Prefer header, not to wait for room. */
#pragma once

#define NO_QUEUE_PREFERENCE "no-queue"
