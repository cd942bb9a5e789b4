/*
 * The host's operations on files (lib/msg/agent_files_msg.h). They have root's power, within any
 * fence.
 */
#pragma once

#include "guest/agent/errand.h"
#include "lib/msg/agent_files_msg.h"

errand_fn files_serve;

/* One operation. ask->path is absolute by now, and AGENT_DONE follows if it returns 0. */
typedef int file_operation_fn(struct errand *e, const struct files_ask *ask, struct error *err);

file_operation_fn files_read, files_write, files_list, files_remove;
file_operation_fn files_watch, files_watcher_start, files_watcher_poll, files_watcher_stop;

/* Writes the host's AGENT_DATA to fd, up to AGENT_END. path is for messages. */
int files_receive(struct errand *e, int fd, const char *path, struct error *err);
/* Removes whatever is there, if anything, with FILES_PROGRESS now and then. */
int files_remove_at(struct errand *e, int parent, const char *name, struct error *err);

/* Each queues a frame, and waits for the host once a good many bytes are queued. */
int files_tell(struct errand *e, const struct files_msg *m, struct error *err);
int files_tell_entry(struct errand *e, const char *path, bool follow, struct error *err);
