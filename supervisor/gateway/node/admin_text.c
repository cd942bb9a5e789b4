#include "supervisor/gateway/node/admin_text.h"

#include <stdio.h>

#include "lib/sha256.h"
#include "lib/text/byte_order_mark.h"
#include "supervisor/gateway/json/json_load.h"

/* No request has nearly so many, and what has more is refused further on. */
#define DETAIL_MEMBERS_MAX 16

static json_t *shortened(json_t *value)
{
	char digest[DIGEST_SIZE];

	if (json_is_array(value) || json_is_object(value))
		return json_string("...");
	if (json_string_length(value) <= ADMIN_DETAIL_STRING_MAX)
		return json_incref(value);
	sha256_of(span_of(json_string_value(value), json_string_length(value)), digest);
	return json_sprintf("sha256:%s", digest);
}

static int sum_up(json_t *request, char detail[ADMIN_DETAIL_SIZE])
{
	cleanup_json json_t *summary = json_object();
	const char *name;
	json_t *value;

	json_object_foreach(request, name, value)
		if (json_object_size(summary) < DETAIL_MEMBERS_MAX &&
		    json_object_set_new(summary, name, shortened(value)) < 0)
			return -ENOMEM;

	cleanup_free char *text = json_dumps(summary, JSON_COMPACT | JSON_ENSURE_ASCII);

	if (!text)
		return -ENOMEM;
	snprintf(detail, ADMIN_DETAIL_SIZE, "%s", json_object_size(summary) > 0 ? text : "");
	return 0;
}

int admin_read_request(struct buf *body, char detail[ADMIN_DETAIL_SIZE], struct problem *problem)
{
	if (body->len == 0 && buf_put(body, "{}", 2) < 0)
		return problem_no_memory(problem);

	cleanup_json json_t *request = json_load_object(buf_span(body), "the request", problem);

	if (!request)
		return -EINVAL;
	if (sum_up(request, detail) < 0)
		return problem_no_memory(problem);
	buf_drop(body, byte_order_mark_len(buf_span(body)));
	return 0;
}

int admin_read_reply(struct span bytes, struct span *object, struct problem *problem)
{
	static const enum problem_code codes[ADMIN_OUTCOMES] = {
		[ADMIN_INVALID] = PROBLEM_INVALID_REQUEST, [ADMIN_CONFLICT] = PROBLEM_CONFLICT,
		[ADMIN_UNAVAILABLE] = PROBLEM_NOT_READY,   [ADMIN_WRONG_KEY] = PROBLEM_WRONG_KEY,
		[ADMIN_TOO_OFTEN] = PROBLEM_TOO_OFTEN,
	};
	struct admin_reply reply;
	struct problem why;

	if (wire_decode(admin_reply_fields, &reply, bytes) < 0)
		return problem_set(
			problem, PROBLEM_NOT_READY,
			"the part of the node that serves this is busy or restarting, and "
			"gave no %sanswer; a change may or may not have been made",
			bytes.len > 0 ? "whole " : "");
	if (reply.outcome != ADMIN_DONE) {
		problem_set(problem, codes[reply.outcome], "the node gave no reason");
		problem->long_message = span_of(reply.body.data,
						MIN(reply.body.len, ADMIN_MESSAGE_MAX));
		return -EINVAL;
	}

	cleanup_json json_t *value = json_load_object(reply.body, "the node's answer", &why);

	if (!value)
		return problem_set(problem, PROBLEM_NODE_FAILED, "%s", why.message);

	size_t mark_len = byte_order_mark_len(reply.body);

	*object = span_of(reply.body.data + mark_len, reply.body.len - mark_len);
	return 0;
}
