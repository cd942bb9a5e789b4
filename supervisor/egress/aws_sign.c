#include "supervisor/egress/aws_sign.h"

#include <strings.h>

#include "lib/aws/sigv4.h"
#include "lib/secret.h"
#include "lib/sha256.h"
#include "lib/text/scan.h"
#include "lib/text/url.h"
#include "supervisor/egress/roles.h"

static struct cursor query_of(const struct head *request)
{
	struct cursor rest = cursor_of(span_text(head_path(request)));

	cursor_until(&rest, '?');
	return rest;
}

static bool query_has(const struct head *request, const char *wanted, const char *value_start)
{
	struct cursor query = query_of(request);
	struct span name, value;
	char text[32];

	while (url_next_pair(&query, &name, &value)) {
		struct cursor start = cursor_of(value);

		if (url_decode(name, text, sizeof(text)) == 0 && strcasecmp(text, wanted) == 0 &&
		    cursor_skip(&start, value_start))
			return true;
	}
	return false;
}

static bool is_presigned(const struct credential *c, const struct head *request)
{
	return query_has(request, "X-Amz-Credential", c->placeholder) ||
	       query_has(request, "AWSAccessKeyId", c->placeholder);
}

bool aws_uses(const struct credential *c, const struct head *request)
{
	return strstr(head_get(request, "Authorization") ?: "", c->placeholder) ||
	       is_presigned(c, request);
}

/* Whether it has no pair but these two. Counts the first. */
static bool only_asks_identity(struct cursor form, size_t *actions)
{
	struct span name, value;

	while (url_next_pair(&form, &name, &value)) {
		if (span_equal(name, span_text("Action")) &&
		    span_equal(value, span_text("GetCallerIdentity")))
			++*actions;
		else if (!span_equal(name, span_text("Version")) ||
			 !span_equal(value, span_text("2011-06-15")))
			return false;
	}
	return true;
}

/*
 * Nearly all of STS hands out keys or tokens. It takes an action from several places, so nothing is
 * looked for: the request must be the one harmless call, with nothing else that could name another.
 */
static bool is_identity_call(const struct head *request, struct span body)
{
	static const char *const redirecting[] = { "X-Amz-Target", "Smithy-Protocol",
						   "Content-Encoding", NULL };
	struct cursor headers = cursor_of(buf_span(&request->headers));
	struct cursor target = cursor_of(span_text(head_path(request)));
	const char *name, *value;
	size_t actions = 0;

	while (head_next(&headers, &name, &value))
		if (header_is_among(name, redirecting))
			return false;
	return span_equal(cursor_until(&target, '?'), span_text("/")) &&
	       only_asks_identity(target, &actions) &&
	       only_asks_identity(cursor_of(body), &actions) && actions > 0;
}

static int check_form(const struct credential *c, const struct head *request,
		      struct sigv4_claim *claim, struct error *why)
{
	const char *declared = head_get(request, "X-Amz-Content-SHA256") ?: "";
	const char *authorization = head_get(request, "Authorization") ?: "";

	if (is_presigned(c, request))
		return fail(why, -ENOTSUP, "a presigned URL cannot be signed as a role");
	if (strstr(authorization, "AWS4-ECDSA") == authorization)
		return fail(why, -ENOTSUP, "SigV4A is not supported; call one region's endpoint");
	if (sigv4_parse(authorization, claim, why) < 0)
		return fail(why, -EBADMSG, "the request cannot be signed as a role: %s", why->text);
	if (!span_equal(claim->key_id, span_text(c->placeholder)))
		return fail(why, -EBADMSG, "the access key id is not just the role's placeholder");
	if (strstr(declared, "STREAMING-AWS4-") == declared)
		return fail(why, -ENOTSUP,
			    "a body with a signature in each chunk is not supported; "
			    "turn the SDK's chunked or payload signing off");
	if (strcasecmp(claim->scope.service, "s3express") == 0 && query_has(request, "session", ""))
		return fail(why, -EPERM, "CreateSession would hand keys to the sandbox");
	return 0;
}

static int sign(struct head *request, const struct sigv4_claim *claim, const char *payload_hash,
		const struct aws_keys *keys)
{
	cleanup_wipe struct buf headers = BUF_INIT(request->headers.max);
	const struct sigv4_request unsigned_request = {
		.method = request->method,
		.target = head_path(request),
		.headers = buf_span(&request->headers),
		.signed_headers = claim->signed_headers,
		.payload_hash = payload_hash,
		.scope = claim->scope,
	};
	int r = sigv4_sign(&unsigned_request, keys, time(NULL), &headers);
	struct buf old = request->headers;

	if (r == 0) {
		request->headers = headers;
		headers = old;
	}
	return r;
}

static int sign_with_body(struct head *request, const struct sigv4_claim *claim, struct span body,
			  const struct aws_keys *keys)
{
	char digest[DIGEST_SIZE];

	sha256_of(body, digest);
	return sign(request, claim, digest, keys);
}

enum injection aws_sign(const struct credential *c, struct head *request, const struct span *body,
			struct error *why)
{
	const char *declared = head_get(request, "X-Amz-Content-SHA256");
	const struct span held = body ? *body : span_text("");
	struct sigv4_claim claim = { .key_id.len = 0 };
	const struct aws_keys *keys;

	if (check_form(c, request, &claim, why) < 0)
		return INJECT_REFUSED;

	/* Keys are taken only by the service that the scope names, whatever the host. */
	bool sts = strcasecmp(claim.scope.service, "sts") == 0;
	bool hashed_here = sts || !declared;

	if (hashed_here && !body && (request->chunked || request->length > 0))
		return INJECT_NEEDS_BODY;
	if (sts && !is_identity_call(request, held)) {
		fail(why, 0,
		     "of STS's calls only GetCallerIdentity is signed, as the others would hand keys to the sandbox");
		return INJECT_REFUSED;
	}

	int r = roles_keys(c, &keys, why);

	if (r < 0)
		return r == -EAGAIN ? INJECT_WAITS : INJECT_REFUSED;
	r = hashed_here ? sign_with_body(request, &claim, held, keys) :
			  sign(request, &claim, declared, keys);
	if (r == -EMSGSIZE)
		fail(why, r, "a request that is signed has at most %d headers, of %llu KiB in all",
		     SIGV4_HEADERS_MAX, HEAD_FILLED_MAX / KIB);
	else if (r < 0)
		fail(why, r, "sign the request: %s", strerror(-r));
	return r < 0 ? INJECT_REFUSED : INJECT_DONE;
}
