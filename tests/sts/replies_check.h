/* What must hold for any bytes, shared by the property test and the fuzzer. */
#pragma once

#include <assert.h>

#include "lib/text/scan.h"
#include "supervisor/sts/replies.h"

#define NOW 1893456000 /* the start of 2030 */
#define ASSUMED(expiry)                                                                 \
	"<R xmlns=\"x\">\n<Credentials>\n <AccessKeyId>ID</AccessKeyId>"                \
	"<SecretAccessKey>a/b</SecretAccessKey><SessionToken>\n  tok=\n</SessionToken>" \
	"<Expiration>" expiry "</Expiration></Credentials></R>"
#define REFUSED(message) "<E><Error><Code>No</Code><Message>" message "</Message></Error></E>"

static const struct aws_keys used = { "OWN-ID", "own-secret", "own-token-that-is-long" };

static inline void check_reply(struct span bytes)
{
	struct role_answer answer;
	struct error err;
	int r = reply_assumed(bytes, NOW, &answer, &err);

	assert(r == 0 || r == -EBADMSG || r == -ETIME);
	assert(r < 0 || (answer.life_s > 0 && answer.life_s <= ROLE_LIFE_S &&
			 answer.keys.token[0] && span_is_word(span_text(answer.keys.token))));
	r = reply_instance_keys(bytes, &answer.keys, &err);
	assert(r == -EBADMSG || (r == 0 && answer.keys.id[0] && answer.keys.secret[0]));
	r = reply_refused(403, bytes, &used, &err);
	assert(r == -EACCES && !strstr(err.text, used.id) && !strstr(err.text, used.secret) &&
	       !strstr(err.text, used.token));
	for (const char *c = err.text; *c; c++)
		assert(isprint((unsigned char)*c));
}
