/* STS's AssumeRole. */
#pragma once

#include "lib/aws/role_msg.h"
#include "lib/tls/tls.h"

/* Fills in the answer's keys and their life. It blocks, as ROLE_PATIENCE_MS says. */
int assume(const struct role_request *request, struct tls_config *config,
	   struct role_answer *answer, struct error *err);
