/* Reading the logs, which are under the working directory as lib/msg/report.h says. */
#pragma once

#include "lib/text/json_bytes.h"
#include "supervisor/report/query.h"

/* Both return -ENOENT if there is no such log. Every line is made plain text again. */

/* Makes {lines, next}, for the caller. */
int logs_page(const struct logs_query *query, json_t **page, struct error *err);
/* Appends all of a log, as it is now, to out. */
int logs_whole(bool previous, struct buf *out, struct error *err);
