#include "supervisor/sts/instance.h"

#include <stdio.h>

#include "lib/text/scan.h"
#include "supervisor/sts/call.h"
#include "supervisor/sts/replies.h"

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"
#define WORD_SIZE 1025

struct visit {
	struct aws_endpoint endpoint;
	uint64_t deadline_ms;
	char header[WORD_SIZE + 64];
};

static int ask(const struct visit *v, const char *start, const char *name, struct answer *answer,
	       struct error *err)
{
	char text[3 * WORD_SIZE];

	snprintf(text, sizeof(text), "%s%s HTTP/1.1\r\nHost: %s\r\n%s\r\nConnection: close\r\n\r\n",
		 start, name, v->endpoint.authority, v->header);

	int r = call(&v->endpoint, NULL, text, v->deadline_ms, answer, err);

	if (r == 0 && answer->status != 200)
		return fail(err, -EACCES, "%s got the status %d%s", start, answer->status,
			    answer->status == 404 ? "; has the machine an instance role?" : "");
	return r;
}

/* The answer goes into the next request, so it must be one word. */
static int ask_word(const struct visit *v, const char *start, char word[WORD_SIZE],
		    struct error *err)
{
	cleanup_answer struct answer answer;

	answer_init(&answer, CALL_ANSWER_MAX);

	int r = ask(v, start, "", &answer, err);
	struct span text = span_trim(buf_span(&answer.body));

	if (r < 0)
		return r;
	if (text.len == 0 || text.len >= WORD_SIZE || !span_is_word(text))
		return fail(err, -EBADMSG,
			    "the answer to %s is not one word of up to %d characters", start,
			    WORD_SIZE - 1);
	memcpy(word, text.data, text.len);
	word[text.len] = '\0';
	return 0;
}

static int visit(struct visit *v, struct aws_keys *keys, struct error *err)
{
	cleanup_answer struct answer answer;
	char word[WORD_SIZE];

	answer_init(&answer, CALL_ANSWER_MAX);
	strcpy(v->header, "X-aws-ec2-metadata-token-ttl-seconds: 60\r\nContent-Length: 0");

	int r = ask_word(v, "PUT /latest/api/token", word, err);

	if (r < 0)
		return r;
	snprintf(v->header, sizeof(v->header), "X-aws-ec2-metadata-token: %s", word);
	r = ask_word(v, "GET " ROLES_PATH, word, err);
	r = r ?: ask(v, "GET " ROLES_PATH, word, &answer, err);
	return r ?: reply_instance_keys(buf_span(&answer.body), keys, err);
}

int instance_keys(const struct role_request *request, uint64_t deadline_ms, struct aws_keys *keys,
		  struct error *err)
{
	struct visit v = { .deadline_ms = deadline_ms };

	if (!request->metadata[0])
		return fail(err, -EINVAL,
			    "the secret holds no keys, and the node has no egress.aws.metadata "
			    "at which to get the instance role's");
	if (aws_endpoint_parse(request->metadata, &v.endpoint, err) < 0 || v.endpoint.tls)
		return fail(err, -EINVAL, "the node's egress.aws.metadata must be an http:// URL");

	int r = visit(&v, keys, err);

	return r < 0 ? fail(err, r, "the metadata service: %s", err->text) : 0;
}
