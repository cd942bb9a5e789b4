/* What must hold for any text as a rule, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>
#include <ctype.h>

#include "lib/egress/judge.h"
#include "lib/egress/path.h"

/* Returns whether it is a rule. */
static inline bool check_rule(const char *text)
{
	cleanup_buf struct buf list = BUF_INIT(RULES_BYTES_MAX);
	struct error err = { "" };
	struct rule rule, again;

	assert(!path_may_climb(text) || !path_is_under(text, "/a"));
	if (rule_parse(text, &rule, &err) < 0) {
		assert(err.text[0]);
		return false;
	}

	struct rule_text spelled = rule_text(&rule);
	int r = rule_parse(spelled.text, &again, &err);

	for (const char *c = spelled.text; *c; c++)
		assert(isprint((unsigned char)*c));
	assert(r == 0 && again.kind == rule.kind && ip_equal(&again.range, &rule.range));
	assert(strcmp(again.name, rule.name) == 0 && strcmp(again.path, rule.path) == 0);
	assert(again.first_port == rule.first_port && again.last_port == rule.last_port);
	assert(again.methods == rule.methods);
	r = rules_add(&list, text, &err);
	assert(r == 0 && ceiling_covers(buf_span(&list), &rule));
	assert(!ceiling_covers(span_of(NULL, 0), &rule));
	return true;
}
