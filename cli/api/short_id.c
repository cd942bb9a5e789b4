#include "cli/api/short_id.h"

#include <strings.h>

#include "cli/api/api.h"
#include "cli/api/collection.h"
#include "cli/api/reply.h"
#include "cli/command.h"

size_t short_id_match(const json_t *sandboxes, const char *text, const char *ids[2])
{
	size_t len = strlen(text), count = 0;

	for (size_t i = 0; i < json_array_size(sandboxes); i++) {
		const char *id = json_text(json_array_get(sandboxes, i), "id");

		if (strlen(id) <= SANDBOX_ID_RANDOM || !route_is_id(span_text(id)))
			continue;

		size_t name_len = strlen(id) - SANDBOX_ID_RANDOM;

		/* The node's name alone picks nothing, even while it has one sandbox. */
		if (strncasecmp(id + name_len, text, len) != 0 &&
		    (len <= name_len || strncasecmp(id, text, len) != 0))
			continue;
		if (count < 2)
			ids[count] = id;
		count++;
	}
	return count;
}

const char *short_id_expand(const char *text)
{
	static json_t *all;
	struct error ignored;
	const char *ids[2];

	if (strlen(text) < SHORT_ID_MIN || strlen(text) > SANDBOX_ID_RANDOM)
		return text;
	/* If there is no list, the command's own request fails too, and says why. */
	if (!all && collection_list(&(struct route){ ROUTE_SANDBOXES "?limit=1000" }, "sandboxes",
				    all = json_array(), &ignored) < 0)
		json_array_clear(all);
	/* The one that is meant may be on the node that is missing, and another start alike. */
	if (api_list_was_partial())
		usage_error("give the whole id for \"%s\", as a node of the fleet does not answer",
			    text);

	size_t count = short_id_match(all, text, ids);

	if (count > 1)
		usage_error("\"%s\" fits %zu sandboxes, such as %s and %s", text, count, ids[0],
			    ids[1]);
	return count == 1 ? ids[0] : text;
}
