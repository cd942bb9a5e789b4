/* Files and their events in JSON. A value is a new reference, or NULL when memory runs out. */
#pragma once

#include "lib/msg/agent_files_msg.h"
#include "supervisor/gateway/problem.h"

/* As /v1 has it; or E2B's short answer to an upload; or that of its Connect service. */
json_t *entry_json(enum dialect dialect, const struct file_entry *entry);
json_t *event_json(enum dialect dialect, const struct file_event *event);

/* The last part of a path, or "/" for the root. */
struct span path_name(struct span path);
