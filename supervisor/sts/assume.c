#include "supervisor/sts/assume.h"

#include <stdio.h>

#include "lib/aws/sigv4.h"
#include "lib/clock.h"
#include "lib/sha256.h"
#include "lib/text/http_text.h"
#include "lib/text/url.h"
#include "supervisor/sts/call.h"
#include "supervisor/sts/instance.h"
#include "supervisor/sts/replies.h"

#define TEXT_MAX (32 * KIB)
/* That of STS's one endpoint for all regions. */
#define REGION_DEFAULT "us-east-1"

static int put_pair(struct buf *form, const char *name, const char *value)
{
	int r = buf_put(form, "&", form->len > 0) ?: buf_put(form, name, strlen(name));

	return r ?: buf_put(form, "=", 1) ?: url_encode(form, span_text(value));
}

/* By the external id a role's trust policy can tell apart tenants who share the instance role. */
static int put_form(struct buf *form, const struct role_request *request)
{
	char external_id[sizeof("kiln:") + sizeof(request->tenant)], life_s[16];

	snprintf(life_s, sizeof(life_s), "%d", ROLE_LIFE_S);
	snprintf(external_id, sizeof(external_id), "kiln:%s", request->tenant);
	for (char *space; (space = strchr(external_id, ' '));)
		*space = '+';

	int r = put_pair(form, "Action", "AssumeRole") ?: put_pair(form, "Version", "2011-06-15");

	r = r ?: put_pair(form, "RoleArn", request->role);
	r = r ?: put_pair(form, "RoleSessionName", request->sandbox);
	r = r ?: put_pair(form, "DurationSeconds", life_s);
	return r ?: put_pair(form, "ExternalId", external_id);
}

static int put_request(struct buf *text, const struct role_request *request, const char *host,
		       const struct aws_keys *keys)
{
	cleanup_buf struct buf form = BUF_INIT(TEXT_MAX);
	cleanup_buf struct buf plain = BUF_INIT(TEXT_MAX);
	cleanup_buf struct buf headers = BUF_INIT(TEXT_MAX);
	char digest[DIGEST_SIZE], length[24];
	const char *const own[] = { "Host",	      host,
				    "Content-Type",   "application/x-www-form-urlencoded",
				    "Content-Length", length };
	struct sigv4_request post = { .method = "POST",
				      .target = "/",
				      .signed_headers = span_text("content-type"),
				      .payload_hash = digest,
				      .scope.service = "sts" };
	const char *name, *value;
	int r = put_form(&form, request);

	sha256_of(buf_span(&form), digest);
	snprintf(length, sizeof(length), "%zu", form.len);
	snprintf(post.scope.region, sizeof(post.scope.region), "%s",
		 request->region[0] ? request->region : REGION_DEFAULT);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(own); i++)
		r = buf_put_string(&plain, own[i]);
	post.headers = buf_span(&plain);
	r = r ?: sigv4_sign(&post, keys, time(NULL), &headers);
	r = r ?: line_put(text, "POST / HTTP/1.1\r\nConnection: close");

	struct cursor rest = cursor_of(buf_span(&headers));

	while (r == 0 && cursor_string(&rest, &name) == 0 && cursor_string(&rest, &value) == 0)
		r = line_put(text, "%s: %s", name, value);
	r = r ?: buf_put(text, "\r\n", 2) ?: buf_put(text, form.data, form.len);
	return r ?: buf_put(text, "", 1);
}

int assume(const struct role_request *request, struct tls_config *config,
	   struct role_answer *answer, struct error *err)
{
	uint64_t deadline_ms = monotonic_ms() + ROLE_PATIENCE_MS;
	cleanup_buf struct buf text = BUF_INIT(TEXT_MAX);
	cleanup_answer struct answer reply;
	struct aws_endpoint sts;
	struct aws_keys own;

	answer_init(&reply, CALL_ANSWER_MAX);
	if (aws_endpoint_parse(request->sts, &sts, err) < 0 || !sts.tls)
		return fail(err, -EINVAL, "the node's egress.aws.sts must be an https:// URL");

	int r = request->keys.len > 0 ? aws_keys_parse(request->keys, &own, err) :
					instance_keys(request, deadline_ms, &own, err);

	if (r < 0)
		return r;
	if ((r = put_request(&text, request, sts.authority, &own)) < 0)
		return fail(err, r, "sign the call to STS: %s", strerror(-r));
	if ((r = call(&sts, config, (const char *)text.data, deadline_ms, &reply, err)) < 0)
		return fail(err, r, "STS at %s: %s", sts.authority, err->text);
	if (reply.status != 200)
		return reply_refused(reply.status, buf_span(&reply.body), &own, err);
	return reply_assumed(buf_span(&reply.body), time(NULL), answer, err);
}
