/* What must hold for any bytes as a policy, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>
#include <ctype.h>

#include "lib/policy/judge.h"
#include "lib/text/json_bytes.h"

static inline void check_ruling(struct ruling ruling)
{
	assert(ruling.verdict < VERDICTS && (ruling.rule[0] || ruling.verdict == VERDICT_ALLOW));
	for (const char *c = ruling.rule; *c; c++)
		assert(isprint((unsigned char)*c));
}

static inline int check_files(void *arg, const struct span paths[ACCESSES])
{
	const char *path;

	(void)arg;
	for (size_t i = 0; i < ACCESSES; i++)
		for (struct cursor c = cursor_of(paths[i]); cursor_string(&c, &path) == 0;)
			assert(path[0] == '/' || path[0] == '~');
	return 0;
}

/* Whatever is sound can be asked anything. */
static inline void check_sound_policy(struct span policy)
{
	static const char words[] = "/usr/bin/git\0status";
	const struct authority a = { 1, { { LEVEL_KEY, "k\n", policy } } };
	const struct target target = { "a.example.com", .port = 443 };
	cleanup_buf struct buf names = BUF_INIT(POLICY_BYTES_MAX);
	cleanup_json json_t *document = policy_json(policy);
	struct ruling denial;

	assert(document);
	for (uint32_t kind = 0; kind < DEED_KINDS; kind++)
		check_ruling(policy_judge_deed(
			&a, &(struct deed){ kind, span_of(words, sizeof(words)), .port = 80 }));
	for (enum named what = 0; what <= NAMED_VOLUME_WRITE; what++)
		check_ruling(policy_judge_name(&a, what, "app:v1"));
	for (enum bound bound = 0; bound < BOUNDS; bound++)
		if (policy_bound(&a, bound, &denial) != NO_BOUND)
			check_ruling(denial);
	check_ruling(policy_judge_target(&a, &target, "GET", "/a//%62;c?d"));
	assert(!policy_needs_requests(&a, &target) || policy_has_request_rules(&a));
	assert((policy_host_labels(&a, &target) | policy_labels(&a, LABELLED_UPLOAD, "~/a")) <=
	       LABELS_ALL);
	assert(policy_passed_variables(&a, &names) == 0);
	assert(policy_each_files(&a, check_files, NULL) == 0);
}

/* Returns whether the bytes are a policy's text. They may also be a compiled one. */
static inline bool check_policy(struct span bytes)
{
	cleanup_buf struct buf policy = BUF_INIT(POLICY_BYTES_MAX),
			       again = BUF_INIT(POLICY_BYTES_MAX);
	struct error err = { "" };

	if (policy_is_sound(bytes))
		check_sound_policy(bytes);
	if (policy_compile(bytes, &policy, NULL, &err) < 0) {
		assert(err.text[0] && policy.len == 0);
		return false;
	}
	assert(policy_is_sound(buf_span(&policy)));
	check_sound_policy(buf_span(&policy));

	cleanup_json json_t *document = policy_json(buf_span(&policy));
	int r = policy_compile_json(document, &again, &err);
	cleanup_json json_t *second = policy_json(buf_span(&again));

	assert(r == 0 && again.len == policy.len && json_equal(document, second));
	return true;
}
