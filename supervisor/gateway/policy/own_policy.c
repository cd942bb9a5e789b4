#include "supervisor/gateway/policy/own_policy.h"

#include <strings.h>

#include "supervisor/gateway/json/field.h"

/* A key that is nearly right would be kept as any other, and its policy would bind nothing. */
static int check_keys(json_t *metadata, struct problem *problem)
{
	for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
		const char *key = json_object_iter_key(at);

		if (strcasecmp(key, POLICY_METADATA_KEY) == 0 &&
		    strcmp(key, POLICY_METADATA_KEY) != 0)
			return problem_invalid(problem,
					       "metadata: write \"%s\" as \"" POLICY_METADATA_KEY
					       "\"",
					       key);
	}
	return 0;
}

int own_policy_compile(const json_t *value, const char *label, struct buf *out,
		       struct problem *problem)
{
	struct error err;
	int r = value ? policy_compile_json(value, out, &err) : 0;

	if (r == -ENOMEM)
		return problem_no_memory(problem);
	return r < 0 ? problem_invalid(problem, "%s: %s", label, err.text) : 0;
}

int own_policy_read(const json_t *body, struct buf *out, struct problem *problem)
{
	json_t *metadata = field_of(body, "metadata"), *member = field_of(body, "policy");
	const json_t *value = field_of(metadata, POLICY_METADATA_KEY);

	*out = BUF_INIT(POLICY_BYTES_MAX);
	if (check_keys(metadata, problem) < 0)
		return -EINVAL;
	if (member && value)
		return problem_invalid(problem,
				       "give either policy or the metadata key " POLICY_METADATA_KEY
				       ", not both");
	return own_policy_compile(member ?: value, member ? "policy" : POLICY_METADATA_KEY, out,
				  problem);
}
