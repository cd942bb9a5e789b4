#include "lib/policy/connection.h"

bool deed_connection(const struct deed *deed, struct deed_connection *out)
{
	struct cursor words = cursor_of(deed->words);
	const char *host = "";
	struct error unused;

	*out = (struct deed_connection){ .target.port = deed->port };
	cursor_string(&words, &host);
	if (cursor_string(&words, &out->method) == 0 && cursor_string(&words, &out->path) < 0)
		out->path = "/";
	return ip_parse(host, &out->target.address) >= 0 ||
	       host_name_parse(span_text(host), out->target.name, &unused) >= 0;
}
