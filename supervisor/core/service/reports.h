/* Starts a kiln-report for an operator who wants the logs or a support bundle. */
#pragma once

#include "lib/msg/admin.h"

/* The stream is borrowed. If no report can start, the reason is written to it. */
void reports_start(enum admin_action action, int stream);
