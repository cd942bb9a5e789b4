/* The keys of the machine's own role, from the metadata service, by IMDSv2. */
#pragma once

#include "lib/aws/role_msg.h"

int instance_keys(const struct role_request *request, uint64_t deadline_ms, struct aws_keys *keys,
		  struct error *err);
