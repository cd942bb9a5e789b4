/* Answers the requests of lib/agent_report_msg.h. */
#pragma once

#include "guest/agent/errand.h"

/* The sandbox is long-lived: from now on it keeps a log and samples. */
int report_begin(struct error *err);

errand_fn report_serve;
