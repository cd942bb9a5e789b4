/* A refusal in the form that an AWS SDK expects of the service that it called. */
#pragma once

#include "lib/error.h"
#include "supervisor/egress/head.h"

/*
 * For any 403. Appends its body, and returns its Content-Type and further headers as lines that end
 * in CRLF. Returns NULL, with nothing appended, if the request is not signed for AWS.
 */
const char *aws_refusal(const struct head *request, const struct error *why, struct buf *body);
