/* Sends a push's entries, with the bytes of files that others may be changing. */
#pragma once

#include "cli/api/api.h"
#include "cli/storage/inventory.h"
#include "cli/terminal/progress.h"

/*
 * Sends the changes, which are below the directory top, as the body of the request that has begun,
 * and waits for the reply. After a failure the body has no end, so the volume stays as it was.
 */
int push_stream(struct api *api, int top, const struct inventory *changes,
		struct progress *progress, struct error *err);

/* How long until a write to the file is sure to give it another time than this. */
int64_t push_settle_ns(int64_t mtime_ns, int64_t now_ns);
