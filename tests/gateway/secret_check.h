/* What holds for any request about secrets, for the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/msg/channel.h"
#include "supervisor/gateway/network/secret_request.h"

static inline void sent_fields(struct wire *w, void *request)
{
	secret_request_fields(w, request);
}

/* Aborts unless what is taken can be sent, and is safe in a header. Returns what the reader did. */
static inline int check_secret_source(const struct secret_source *source, struct problem *problem)
{
	cleanup_buf struct buf sent = BUF_INIT(CHANNEL_MESSAGE_MAX - 2 * KIB);
	struct secret_form form;
	const struct secret_request *q = &form.request;
	struct rule rule;
	int r = secret_form_read(&form, source, problem);

	assert(r < 0 ? problem_status(problem) / 100 == 4 :
		       wire_encode(sent_fields, q, &sent) == 0);
	for (size_t i = 0; r == 0 && i < q->value.len; i++)
		assert(!strchr("\r\n", q->value.data[i]));
	for (struct rules_walk walk = rules_walk(q->hosts); r == 0 && rules_next(&walk, &rule);)
		assert(rule.kind != RULE_PUBLIC);
	assert(r < 0 || (!strpbrk(q->name, "/@.") && !strpbrk(q->header, ": \r\n")));
	assert(r < 0 || !secret_action_changes(q->action) || q->action == SECRET_DELETE ||
	       q->value.len > 0 || q->role[0]);
	secret_form_done(&form);
	return r;
}
