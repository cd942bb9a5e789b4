/* The input is two texts, split at a NUL: a pattern or URL, and a guest's file name. */
#include <assert.h>
#include <stdio.h>

#include "cli/api/endpoint.h"
#include "cli/sandbox/get_name.h"
#include "lib/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_free char *first = strndup((const char *)data, size);
	size_t used = MIN(strlen(first) + 1, size);
	cleanup_free char *second = strndup((const char *)data + used, size - used);
	char local[PATH_MAX], text[PATH_MAX + 16];
	struct endpoint endpoint;

	if (get_name(first, second, local) != GET_UNASKED) {
		snprintf(text, sizeof(text), "/%s/", local);
		assert(!strstr(text, "/../") && !strstr(text, "/./") && !strstr(text, "//"));
	}
	snprintf(text, sizeof(text), "https://%s", first);
	if (endpoint_parse_url(&endpoint, text) == 0)
		assert(endpoint.host[0] && !strpbrk(endpoint.url, "\r\n "));
	return 0;
}
