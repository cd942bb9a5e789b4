/* A role whose keys the test hands out, and what must hold for any request that names it. */
#pragma once

#include <assert.h>
#include <jansson.h>
#include <stdio.h>

#include "lib/msg/channel.h"
#include "supervisor/egress/aws_refusal.h"
#include "supervisor/egress/aws_sign.h"
#include "supervisor/egress/roles.h"

#define SIGNED_FOR(service)                                                       \
	"AWS4-HMAC-SHA256 Credential=PLACE/20300101/r/" service "/aws4_request, " \
	"SignedHeaders=host;expect;x-own, Signature=0"

static const struct credential role = { CREDENTIAL_AWS, "name", "PLACE", .role = "arn" };
static int asks;

static inline int count_ask(const char *placeholder)
{
	assert(strcmp(placeholder, role.placeholder) == 0);
	asks++;
	return 0;
}

static inline int watch_nothing(int fd)
{
	(void)fd;
	return 0;
}

static inline void role_start(void)
{
	static const struct roles_owner owner = { count_ask, watch_nothing };

	roles_init(&owner);
	asks = 0;
}

/* With no answer, the channel just closes. Returns what roles_tend() does. */
static inline bool role_answer(const struct role_answer *answer)
{
	int ends[2];
	int r = channel_pair(ends) ?:
			answer	   ? channel_send(ends[1], role_answer_fields, answer, NULL) :
				     0;

	assert(r == 0);
	close(ends[1]);
	roles_expect(role.placeholder, ends[0]);
	return roles_tend();
}

static inline void role_start_with_keys(void)
{
	const struct aws_keys *keys;
	struct error why;

	role_start();
	roles_keys(&role, &keys, &why);
	role_answer(&(struct role_answer){ "", { "ID", "hush", "token" }, ROLE_LIFE_S });
}

static inline struct head request_for(const char *authorization, const char *target)
{
	struct head h = HEAD_INIT;

	h.method = "POST";
	buf_put_string(&h.target, target);
	head_set(&h, "Host", span_text("aws.test"));
	head_set(&h, "Authorization", span_text(authorization));
	return h;
}

/* No call to STS is signed that has any word in it but these, and a refusal is sound JSON. */
static inline void check_sts_call(struct span bytes)
{
	static const char *const words[] = { "Action=GetCallerIdentity", "Version=2011-06-15",
					     "&" };
	char target[256] = "/?";
	struct error why;

	if (bytes.len > sizeof(target) - 3 || memchr(bytes.data, 0, bytes.len))
		return;
	memcpy(target + 2, bytes.data, bytes.len);

	const char *rest = target + 2;

	for (size_t i = 0; i < ARRAY_LEN(words);) {
		size_t len = strlen(words[i]);
		bool next = strncmp(rest, words[i], len) == 0;

		rest += next ? len : 0;
		i = next ? 0 : i + 1;
	}
	for (int in_body = 0; in_body < 2; in_body++) {
		struct head h = request_for(SIGNED_FOR("sts"), in_body ? "/" : target);
		cleanup_buf struct buf text = BUF_INIT(8 * KIB);
		enum injection outcome = aws_sign(&role, &h, in_body ? &bytes : NULL, &why);

		assert(outcome == INJECT_REFUSED || (outcome == INJECT_DONE && !*rest));
		fail(&why, 0, "%s", target);
		aws_refusal(&h, &why, &text);

		json_t *refusal = json_loadb((const char *)text.data, text.len, 0, NULL);

		assert(json_object_size(refusal) == 2);
		json_decref(refusal);
		head_done(&h);
	}
}
