/* Each of the guest's streams, from its first frame to its end: judged, paced, and then served. */
#pragma once

/* For the first frame, and for the first order. */
#define RELAY_WAIT_MS 10000
/* Over the rate of opens, one waits this long at most. */
#define RELAY_PACE_WAIT_MS 2000
/* At the limit of connections, one waits this long: the guest may just have closed another. */
#define RELAY_GRACE_MS 250

/* Takes a Unix stream socket, also when it fails. Returns 0 or a negative errno. */
int relay_start(int fd);
/* Has each of them advance, filter and all: for when something that they may wait for has come. */
void relays_wake(void);
void relays_end(void);
