#include "supervisor/broker/access/approval_record.h"

#include <stdio.h>

#include "lib/text/json_bytes.h"
#include "lib/text/json_time.h"

/* What a record has room for beside its other fields. */
#define EXTRA_BYTES_MAX (AUDIT_RECORD_MAX - 16 * KIB)

static const struct operation_traits ask = {
	.name = "approval.ask",
	.roles = ROLE_CLIENT | ROLE_OPERATOR | ROLE_KEY | ROLE_GUEST,
};
static const struct operation_traits guest_ask = { .name = "approval.ask", .metered = true };
static const struct operation_traits expiry = { .name = "approval.expire" };

/* As everywhere in the log, without the sandbox's tokens or the variables' values. */
static json_t *deed_for_log(struct broker *b, const struct approval *a)
{
	const struct sandbox *s = sandboxes_find(&b->sandboxes, a->tenant, a->sandbox);
	cleanup_buf struct buf words = BUF_INIT(DEED_BYTES_MAX), names = BUF_INIT(DEED_BYTES_MAX);
	struct deed deed = a->deed;
	const char *text;

	if (buf_put(&words, deed.words.data, deed.words.len) < 0)
		return NULL;
	for (size_t at = 0; s && at < words.len; at += strlen((char *)words.data + at) + 1)
		sandbox_hide_tokens(s, (char *)words.data + at);
	for (struct cursor rest = cursor_of(deed.env); cursor_string(&rest, &text) == 0;)
		if (buf_put(&names, text, strcspn(text, "=")) < 0 || buf_put(&names, "", 1) < 0)
			return NULL;
	deed.words = buf_span(&words);
	deed.env = buf_span(&names);
	return deed_json(&deed);
}

bool approval_record_ask(struct broker *b, const struct petition *p, const struct approval *a,
			 struct refusal *obstacle)
{
	cleanup_json json_t *extra =
		json_pack("{so ss so sO*}", "expires", json_time(a->asked_ms + a->timeout_ms),
			  "digest", a->digest, "deed", deed_for_log(b, a), "context", p->context);
	const struct peer owner = peer_of_tenant(a->tenant);
	const struct operation op = { .kind = OPERATION_NAMED,
				      .traits = p->peer ? &ask : &guest_ask,
				      .peer = p->peer ?: &owner,
				      .standing = (struct standing *)p->standing,
				      .rule = a->rule,
				      .approval = a->id,
				      .extra = extra,
				      .held = true };

	if (!extra)
		return refuse_no_memory(obstacle);
	if (json_dumpb(extra, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII) > EXTRA_BYTES_MAX)
		json_object_del(extra, "context");
	return authorise(b->audit, b->trust, &op, obstacle);
}

void approval_record_about(const struct broker *b, const struct approval *a, struct peer *peer,
			   struct operation *op)
{
	memcpy(peer->task, a->task, sizeof(peer->task));
	op->kind = OPERATION_NAMED;
	op->peer = peer;
	op->sandbox = a->sandbox[0] ? a->sandbox : NULL;
	op->standing = a->sandbox[0] ? standing_of_sandbox(b, a->sandbox) : NULL;
	op->rule = a->rule;
	op->approval = a->id;
}

void approval_record_expiry(struct broker *b, const struct approval *a)
{
	struct operation op = { .traits = &expiry };
	struct peer owner = peer_of_tenant(a->tenant);
	struct refusal unused;

	approval_record_about(b, a, &owner, &op);
	authorise(b->audit, b->trust, &op, &unused);
}
