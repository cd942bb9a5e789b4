/*
 * The host's operations on a volume's contents (lib/msg/agent_volume_msg.h). They have root's power
 * in the volume and none outside it: whoever asks may have no authority over this sandbox, and the
 * sandbox's programs may be changing the volume meanwhile.
 */
#pragma once

#include <sys/stat.h>

#include "guest/agent/errand.h"
#include "lib/msg/agent_volume_msg.h"

errand_fn contents_serve;

/* The operation alone, in any directory. What it makes belongs to the errand's account. */
int contents_operate(struct errand *e, int root, const struct volume_msg *question,
		     struct error *err);

typedef int contents_fn(struct errand *e, int root, const struct volume_ask *ask,
			struct error *err);

contents_fn contents_pull, contents_read, contents_stat, contents_list;
contents_fn contents_push, contents_write, contents_mkdir, contents_change, contents_remove;

/* Sends FOUND for the name in dir, which is not followed; or with "" for dir itself. */
int contents_tell_found(struct errand *e, int dir, const char *name, const char *path,
			struct error *err);
