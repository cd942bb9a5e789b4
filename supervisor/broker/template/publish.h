/*
 * Makes a version of what a build has made. It is a passing item until it has been baked, and then one
 * write gives it its name and tags. If the name has an equal version, the builds join that instead.
 */
#pragma once

#include "supervisor/broker/storage/change.h"
#include "supervisor/broker/template/works.h"

/* For a BUILD_FINISH, which it copies. It finishes the work's builds. Or NULL, and why. */
struct change *publish_start(struct broker *b, struct work *w, const struct stock *layer,
			     const struct build_msg *m, struct refusal *obstacle);
/* It forgets the work, and takes back what it has not yet named. */
void publish_stop(struct broker *b, struct change *c);
