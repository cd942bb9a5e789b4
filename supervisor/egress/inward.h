/*
 * The guest's streams to INWARD_HOST, which lead to a gateway and never to a network. So neither the
 * order's rules nor its limits are for them. The broker decides, and tells the gateway whose they are.
 */
#pragma once

#include "lib/egress/link_msg.h"
#include "lib/egress/relay_msg.h"

/* Past this many a second, look-ups included, they wait as those of relay.h do. */
#define INWARD_OPENS_PER_S 200
/* For a broker that is restarting. */
#define INWARD_WAIT_MS 10000

/* Whether a stream's first frame names that host. */
bool inward_is_meant(const struct relay_msg *first);
/* Takes the stream, also when it fails. early is what came after that frame. 0 or a negative errno. */
int inward_start(int fd, const struct relay_msg *first, struct span early);
/* For LINK_CALLED. Takes the stream, which is -1 if none came. */
void inward_answered(const struct link_msg *m, int fd);
void inwards_end(void);
