/* What must hold for any request's head and Connect frame, for the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/msg/template_msg.h"
#include "lib/storage/volume.h"
#include "supervisor/gateway/call/addressee.h"
#include "supervisor/gateway/call/asker.h"
#include "supervisor/gateway/conn/connect.h"
#include "supervisor/gateway/conn/query.h"

#define CHECKED_MESSAGE_MAX 64

static inline void check_connect_frame(struct span bytes)
{
	struct problem problem;
	struct span message;
	int len = connect_take(bytes, CHECKED_MESSAGE_MAX, &message, &problem);

	if (len <= 0)
		return;
	assert((size_t)len == CONNECT_HEAD_BYTES + message.len && (size_t)len <= bytes.len);
	assert(message.len <= CHECKED_MESSAGE_MAX && bytes.data[0] == 0);
	len = connect_take(span_of(bytes.data, len - 1), CHECKED_MESSAGE_MAX, &message, &problem);
	assert(len == 0);
}

/* The bytes are strings: a target, then headers' names and values. */
static inline void check_request_head(struct span bytes)
{
	struct cursor rest = cursor_of(bytes);
	struct http_request request = { .method = "GET" };
	struct visit v = { .request = &request };
	struct problem problem;
	const char *target;
	uint64_t number = 5;

	if (cursor_string(&rest, &target) < 0)
		return;
	request.path = request.query = span_text(target);
	request.headers = span_of(rest.at, rest.left);
	if (addressee_in_headers(&v, &problem) == 0) {
		bool is_holder = asker_key(&request) || !http_header(&request, CALLER_HEADER);
		/* There the broker asks for a token. */
		bool has_own_guard = strstr(target, VOLUME_CONTENT_PATH) == target ||
				     strstr(target, UPLOAD_URL_PATH) == target;

		assert((v.pass.caller == CALLER_HOLDER) == is_holder);
		assert(is_holder || v.dialect == DIALECT_ENVD || has_own_guard);
		assert(v.dialect != DIALECT_ENVD || (v.number >= 1 && v.number <= UINT16_MAX));
	}
	if (addressee_in_path(&v, "/s/{id}/p/{port}/*"))
		assert(v.pass.sandbox[0] && !strchr(v.pass.sandbox, '/') &&
		       v.rest.len < request.path.len);
	query_number(request.query, "n", 1, 9, &number, &problem);
	assert(number >= 1 && number <= 9);
}
