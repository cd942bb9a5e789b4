/* Where the configuration says that STS and the metadata service are. */
#pragma once

#include "lib/egress/rule.h"

struct aws_endpoint {
	bool tls;
	char host[HOST_NAME_SIZE]; /* a name, or an address without brackets */
	uint16_t port;
	char authority[HOST_NAME_SIZE + sizeof("[]:65535")]; /* for the Host header */
};

/* Reads http[s]://HOST[:PORT][/]. Returns 0 or -EINVAL. */
int aws_endpoint_parse(const char *url, struct aws_endpoint *endpoint, struct error *err);
