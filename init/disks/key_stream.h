/* The operator's request at DISKS_FD_STREAM. The gateway writes it, and is not trusted. */
#pragma once

#include "lib/msg/admin.h"
#include "lib/storage/disk_key.h"

/* Waits some seconds at most. Each key in the request is then well formed, but new_key may be empty. */
int key_stream_read(struct disk_key_request *request, struct error *err);

/* Only the first of these replies counts. */
void key_stream_accept(void);
/* code is the negative errno that came with the message. */
void key_stream_refuse(int code, const char *why);
