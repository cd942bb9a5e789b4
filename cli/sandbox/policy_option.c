#include "cli/sandbox/policy_option.h"

#include "cli/command.h"
#include "cli/json.h"
#include "cli/local/files.h"
#include "cli/policy/policy_text.h"
#include "lib/util.h"

int policy_option(json_t *request, struct error *err)
{
	cleanup_buf struct buf text = {};

	if (json_object_get(request, "policy"))
		usage_error("give --policy once: the second would replace the first");

	int r = policy_text_read(optarg, &text, err);

	return r ?: json_set(request, "policy", json_string(buf_text(&text)), err);
}
