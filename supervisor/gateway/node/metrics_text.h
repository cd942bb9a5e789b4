/* The node's figures in Prometheus's text format, version 0.0.4. docs/metrics.md lists the names. */
#pragma once

#include "lib/msg/figures_msg.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define METRICS_BYTES_MAX (4 * MIB)

/* Such as "draining". */
const char *health_name(enum health health);

/* Appends to out. Returns 0, -EBADMSG for rows that cannot be read, or an error of buf_put(). */
int metrics_text(const struct figures *f, enum health health, uint64_t now_ms, struct buf *out);
