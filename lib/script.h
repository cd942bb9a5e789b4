/* The scripts of a struct sandbox_spec, which may come from a tenant's build. */
#pragma once

#include "lib/msg/agent_msg.h"
#include "lib/msg/plan.h"

/* However many services there are, a slot waits no longer for them all. */
#define SERVICES_WAIT_MAX_MS (15 * 60 * 1000)

/* Takes the next frame, whose spans borrow the script. Returns 1, 0 at the end, or -EBADMSG. */
int script_next(struct cursor *script, struct agent_msg *m);

/* Whether they have the shape that lib/msg/plan.h gives, with no TRUST. Returns 0 or -EINVAL. */
int scripts_check(const struct sandbox_spec *spec, struct error *err);

/* How long the services in a script may take to get ready. */
uint32_t script_services_ms(struct span script);
