/* Answers the requests of lib/msg/agent_report_msg.h. */
#pragma once

#include "guest/agent/errand.h"

/* The sandbox is long-lived: from now on it keeps a log and samples. It may be said again. */
int report_begin(struct error *err);
bool report_has_begun(void);

errand_fn report_serve;
