#include "lib/aws/endpoint.h"

#include <stdio.h>
#include <strings.h>

int aws_endpoint_parse(const char *url, struct aws_endpoint *endpoint, struct error *err)
{
	struct aws_endpoint e = { .tls = strncasecmp(url, "https://", 8) == 0 };
	struct rule rule;

	if (!e.tls && strncasecmp(url, "http://", 7) != 0)
		return fail(err, -EINVAL, "a URL starts with https:// or http://");

	/* A rule for one host and one port is spelt just so. */
	int r = rule_parse(url, &rule, err);

	if (r < 0)
		return r;

	bool one_address = rule.kind == RULE_RANGE && rule.range.prefix == 8 * ip_size(&rule.range);
	bool bracketed = one_address && rule.range.family == AF_INET6;

	if ((rule.kind != RULE_NAME && !one_address) || rule.first_port == 0 ||
	    rule.first_port != rule.last_port || (rule.path[0] && strcmp(rule.path, "/") != 0))
		return fail(err, -EINVAL, "the URL must have one host, any one port, and no path");
	snprintf(e.host, sizeof(e.host), "%s", one_address ? ip_text(&rule.range).text : rule.name);
	e.port = rule.first_port;

	int len = snprintf(e.authority, sizeof(e.authority), bracketed ? "[%s]" : "%s", e.host);

	if (e.port != (e.tls ? 443 : 80))
		snprintf(e.authority + len, sizeof(e.authority) - len, ":%u", e.port);
	*endpoint = e;
	return 0;
}
