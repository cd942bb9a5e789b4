#include "supervisor/gateway/node/disk_key_text.h"

#include <stdio.h>

#include "lib/storage/disk_key.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"

#define QUOTED_NAME_MAX 24

static int read_key(const json_t *root, const char *name, struct disk_key *key,
		    struct problem *problem)
{
	const json_t *value = field_of(root, name);
	struct error err;

	if (!json_is_string(value))
		return problem_invalid(problem, "%s must be the text of a key file", name);
	if (disk_key_parse(json_span(value), key, &err) < 0)
		return problem_invalid(problem, "%s: %s", name, err.text);
	return 0;
}

static int read_json(bool changes, struct span text, struct disk_key_request *request,
		     struct problem *problem)
{
	const char *const names[] = { "key", changes ? "new_key" : "first", NULL };
	cleanup_json json_t *root = json_load_object(text, "the request", problem);
	const char *name;
	json_t *value;

	if (!root)
		return -EINVAL;
	/* The usual message would quote it, and it may be a key in the wrong place. */
	json_object_foreach(root, name, value)
		if (strlen(name) > QUOTED_NAME_MAX)
			return problem_set(problem, PROBLEM_UNKNOWN_FIELD,
					   "the request has an unknown field with a long name");
	if (json_check_members(root, names, "the request", problem) < 0)
		return -EINVAL;
	return read_key(root, "key", &request->key, problem) ?:
		       changes ? read_key(root, "new_key", &request->new_key, problem) :
				 field_flag(root, "first", &request->first, problem);
}

int disk_key_read_request(enum admin_action action, struct buf *body,
			  char detail[ADMIN_DETAIL_SIZE], struct problem *problem)
{
	struct disk_key_request request = {};

	json_be_discreet(true);

	int r = read_json(action == ADMIN_CHANGE_KEY, buf_span(body), &request, problem);

	json_be_discreet(false);
	if (body->len > 0)
		explicit_bzero(body->data, body->len);
	body->len = 0;
	if (r == 0 && wire_encode(disk_key_request_fields, &request, body) < 0)
		r = problem_no_memory(problem);
	snprintf(detail, ADMIN_DETAIL_SIZE, "%s", request.first ? "{\"first\":true}" : "");
	explicit_bzero(&request, sizeof(request));
	return r;
}
