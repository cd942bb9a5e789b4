/* What the headers of an upload or a download ask for. No I/O. */
#pragma once

#include "lib/msg/agent_files_msg.h"
#include "supervisor/gateway/conn/http.h"

/* Names, each with METADATA_PREFIX, and values together. */
#define FILE_METADATA_MAX 4096
#define METADATA_NAME_MAX (255 - sizeof(METADATA_PREFIX) + 1)

/* From a Range header or NULL. Anything but one range of bytes is none, as RFC 9110 allows. */
struct byte_range headers_range(const char *value);

/* Appends the X-Metadata-* headers as strings. Returns 0, or a negative errno with the problem. */
int headers_metadata(struct span headers, struct buf *strings, struct problem *problem);
