/*
 * The broker's end of a running build's channel (lib/msg/build_msg.h). A guest may have taken that
 * kiln-build over, so it reaches only its tenant's uploads and cache, and the layers that it was told of.
 */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/template/works.h"

/* In one build. */
#define BUILD_REQUESTS_MAX 8192
#define BUILD_STORES_MAX 1024

/* Takes a place, of which there must be one, and starts a kiln-build. Or NULL, and why. */
struct change *foreman_start(struct broker *b, struct work *w, struct refusal *obstacle);
/* Kills that, and forgets the work. The place is free once the depot has no request of it. */
void foreman_stop(struct broker *b, struct change *c);
/* Answers a BUILD_FINISH: with NULL, that its version has been named. */
void foreman_conclude(struct change *c, const char *problem);

/* When b->builds.epoll is readable. */
void foremen_hear(struct broker *b);
