/* What holds for any request about templates, for the property tests and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/build/recipe.h"
#include "lib/msg/broker_msg.h"
#include "lib/msg/channel.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/template/build_request.h"

static inline void check_refusal(const struct problem *problem)
{
	assert(problem->message[0]);
	assert(problem_status(problem) / 100 == 4 || problem->code == PROBLEM_NOT_SUPPORTED);
}

static inline void check_can_be_sent(const struct template_form *form)
{
	cleanup_buf struct buf sent = BUF_INIT(CHANNEL_MESSAGE_MAX);
	const struct broker_msg m = { .type = BROKER_ASK_TEMPLATE, .library = form->request };
	struct cursor rest = cursor_of(form->request.tags);
	int r = wire_encode(broker_msg_fields, &m, &sent), count = 0;
	const char *tag;

	assert(r == 0 && form->request.name[0]);
	assert(form->request.action != TEMPLATE_BUILD_NEW || !strchr(form->request.name, ':'));
	while (cursor_string(&rest, &tag) == 0) {
		count++;
		assert(tag[0] && strlen(tag) < TAG_SIZE &&
		       !tags_have(span_of(rest.at, rest.left), tag));
	}
	assert(count <= TAGS_MAX);
}

/* Each aborts if a rule is broken, and returns what the reader did. */

static inline int check_template_request(struct template_form *form, enum template_api api,
					 struct span path, struct span query, struct span text,
					 struct problem *problem)
{
	cleanup_json json_t *body = json_load_object(text, "it", problem);
	int r = body ? template_form_read(form, api, path, query, body, problem) : -EINVAL;

	if (r < 0)
		check_refusal(problem);
	else
		check_can_be_sent(form);
	assert(r < 0 || !form->request.shared || api < TEMPLATE_E2B_EXISTS);
	return r;
}

/* kiln-build must take whatever the gateway does. */
static inline int check_build_request(struct build_form *form, struct template_form *target,
				      enum dialect dialect, struct span body,
				      struct problem *problem)
{
	int r = build_form_read(form, target, dialect, body, problem);
	struct recipe recipe;
	struct error err;

	if (r < 0) {
		check_refusal(problem);
		return r;
	}
	r = recipe_parse(buf_span(&form->recipe), &recipe, &err);
	assert(r == 0 && strlen(form->digest) == DIGEST_SIZE - 1);
	if (dialect == DIALECT_V1)
		check_can_be_sent(target);
	else
		assert(recipe.e2b && !recipe.from.plain_http);
	recipe_done(&recipe);
	return 0;
}
