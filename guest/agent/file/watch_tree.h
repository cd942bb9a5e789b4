/* Turns inotify's events for a directory, or for a tree as it changes, into the host's. */
#pragma once

#include "lib/msg/agent_files_msg.h"

struct watch_tree;

/* Takes one FILES_EVENT. An error that it returns ends the watch. */
typedef int watch_tell_fn(void *listener, const struct files_msg *event, struct error *err);

/* ask->path is absolute. Events start now, and wait in the kernel for watch_tree_read(). */
int watch_tree_new(const struct files_ask *ask, watch_tell_fn *tell_listener, void *listener,
		   struct watch_tree **out, struct error *err);
void watch_tree_free(struct watch_tree *t);

/* Readable while events wait. */
int watch_tree_fd(const struct watch_tree *t);
/* Tells of all that has happened until now. After an error, only free it. */
int watch_tree_read(struct watch_tree *t, struct error *err);
