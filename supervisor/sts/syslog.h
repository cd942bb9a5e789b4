/* Ships the audit log to a collector: RFC 5424's messages over TLS, framed as RFC 5425 says. */
#pragma once

#include "supervisor/sts/herald.h"

/* Appends the record's frame. Returns 0 or an error of buf_put(). */
int syslog_put_frame(struct buf *out, const char *node, struct span record);

_Noreturn void syslog_ship(struct round *r);
