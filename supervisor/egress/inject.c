#include "supervisor/egress/inject.h"

#include "lib/clock.h"
#include "lib/msg/store.h"
#include "lib/sha256.h"
#include "supervisor/egress/aws_sign.h"
#include "supervisor/egress/swap.h"
#include "supervisor/egress/vet.h"

#define UNUSABLE "secret %s cannot be used: %s"

bool inject_is_for(const struct passage *passage)
{
	const struct egress_order *order = passage->order;

	for (uint32_t i = 0; i < order->credential_count; i++)
		if (rules_match(order->credentials[i].hosts, &passage->target, NULL, NULL))
			return true;
	return false;
}

static bool is_asked(const struct head *h, const struct credential *c)
{
	if (c->kind == CREDENTIAL_SWAP)
		return swap_is_asked(h, c);
	return c->kind == CREDENTIAL_SET || aws_uses(c, h);
}

static bool is_bound(const struct passage *p, const struct head *h, const struct credential *c)
{
	return rules_match(c->hosts, &p->target, h->method, head_path(h)) && !vet_may_trace(h);
}

/* The server will refuse a placeholder, and cannot say why it got one. */
static void tell_of_unfilled(struct passage *p, const struct head *h)
{
	struct error note;

	for (uint32_t i = 0; i < p->order->credential_count; i++) {
		const struct credential *c = &p->order->credentials[i];

		if (c->kind == CREDENTIAL_SET || !is_asked(h, c) || is_bound(p, h, c) ||
		    !rules_match(c->hosts, &p->target, NULL, NULL))
			continue;
		fail(&note, 0, "%s: secret %s was not filled in: %s", h->method, c->name,
		     vet_may_trace(h) ? "a TRACE would send it back" :
					"it is bound to other methods or paths");
		p->denied(p, &note);
	}
}

static bool is_usable(const struct passage *p, const struct head *h, const struct credential *c,
		      bool secure, struct error *why)
{
	const char *header = c->kind == CREDENTIAL_AWS ? "Authorization" : c->header;
	const struct egress_policy binding = { .allow = c->hosts };

	if (!secure)
		return fail(why, false, "it is only sent over HTTPS, and this is plain HTTP");
	if (c->problem[0])
		return fail(why, false, "%s", c->problem);
	if (c->expires_ms && c->expires_ms <= realtime_ms())
		return fail(why, false, "it has expired");
	if (headers_list(buf_span(&h->headers), "Connection", header))
		return fail(why, false, "the request's Connection header names %s", header);
	return vet_overrides(h, judge_needs_methods(&binding, &p->target),
			     judge_needs_requests(&binding, &p->target), why);
}

static enum injection fill(struct head *h, const struct credential *c, const struct span *body,
			   struct error *why)
{
	if (c->kind == CREDENTIAL_AWS)
		return aws_sign(c, h, body, why);

	int r = c->kind == CREDENTIAL_SET ? head_set(h, c->header, c->value) : swap_fill(h, c, why);

	if (r == -EMSGSIZE)
		fail(why, r, "with it the request's headers are over %llu KiB",
		     HEAD_FILLED_MAX / KIB);
	else if (r == -EILSEQ)
		fail(why, r, "it has a control character, which no header can hold");
	else if (r == -ENOMEM)
		fail(why, r, "there is no memory");
	return r < 0 ? INJECT_REFUSED : INJECT_DONE;
}

static bool is_withheld(const struct head *h, const struct credential *c)
{
	char digest[DIGEST_SIZE];

	if (c->kind != CREDENTIAL_SET || !is_digest(c->placeholder))
		return false;

	const char *sent = head_get(h, c->header) ?: "";

	sha256_of(span_text(sent), digest);
	return head_count(h, c->header) != 1 || strcmp(digest, c->placeholder) != 0;
}

static enum injection fill_all(const struct passage *p, struct head *h, bool secure,
			       const struct span *body, struct error *why)
{
	/* What is set stands whatever the guest sent, and a signature covers all the rest. */
	static const enum credential_kind kinds[] = { CREDENTIAL_SWAP, CREDENTIAL_SET,
						      CREDENTIAL_AWS };
	enum injection outcome = INJECT_NOTHING;

	for (size_t k = 0; k < ARRAY_LEN(kinds); k++) {
		for (uint32_t i = 0; i < p->order->credential_count; i++) {
			const struct credential *c = &p->order->credentials[i];

			if (c->kind != kinds[k] || !is_asked(h, c) || !is_bound(p, h, c))
				continue;
			if (is_withheld(h, c)) {
				head_remove(h, c->header);
				outcome = INJECT_DONE;
				continue;
			}
			outcome = is_usable(p, h, c, secure, why) ? fill(h, c, body, why) :
								    INJECT_REFUSED;
			if (outcome == INJECT_REFUSED)
				fail(why, 0, UNUSABLE, c->name, why->text);
			if (outcome != INJECT_DONE)
				return outcome;
		}
	}
	return outcome;
}

int inject_foresee(const struct passage *passage, const struct head *request, bool secure,
		   struct buf *names, struct error *why)
{
	for (uint32_t i = 0; i < passage->order->credential_count; i++) {
		const struct credential *c = &passage->order->credentials[i];

		if (!is_asked(request, c) || !is_bound(passage, request, c) ||
		    is_withheld(request, c))
			continue;
		if (!is_usable(passage, request, c, secure, why))
			return fail(why, -EACCES, UNUSABLE, c->name, why->text);
		if (buf_put_string(names, c->name) < 0)
			return fail(why, -EACCES, "there is no memory for the request");
	}
	return 0;
}

enum injection inject(struct passage *passage, struct head *request, bool secure,
		      const struct span *body, struct error *why)
{
	if (!inject_is_for(passage))
		return INJECT_NOTHING;

	struct head filled = *request;

	filled.headers = BUF_INIT(HEAD_FILLED_MAX);
	if (buf_put(&filled.headers, request->headers.data, request->headers.len) < 0)
		return fail(why, INJECT_REFUSED, "there is no memory for the request");

	enum injection outcome = fill_all(passage, &filled, secure, body, why);

	if (outcome == INJECT_NOTHING || outcome == INJECT_DONE)
		tell_of_unfilled(passage, request);
	buf_wipe(outcome == INJECT_DONE ? &request->headers : &filled.headers);
	if (outcome == INJECT_DONE)
		*request = filled;
	return outcome;
}
