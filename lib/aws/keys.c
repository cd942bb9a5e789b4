#include "lib/aws/keys.h"

#include <stdio.h>

#include "lib/egress/grant.h"
#include "lib/text/scan.h"

static int copy_word(char *to, size_t size, struct span word, const char *name, struct error *err)
{
	if (word.len >= size)
		return fail(err, -EINVAL, "the %s is over %zu characters", name, size - 1);
	if (!span_is_word(word))
		return fail(err, -EINVAL, "the %s has a character that none has", name);
	if (word.len > 0)
		memcpy(to, word.data, word.len);
	to[word.len] = '\0';
	return 0;
}

int aws_keys_set(struct aws_keys *keys, struct span id, struct span secret, struct span token,
		 struct error *err)
{
	struct aws_keys made = { .id = "" };

	if (id.len == 0 || secret.len == 0)
		return fail(err, -EINVAL, "the %s is missing",
			    id.len ? "secret access key" : "access key id");

	int r = copy_word(made.id, sizeof(made.id), id, "access key id", err);

	r = r ?: copy_word(made.secret, sizeof(made.secret), secret, "secret access key", err);
	r = r ?: copy_word(made.token, sizeof(made.token), token, "session token", err);
	if (r == 0)
		*keys = made;
	explicit_bzero(&made, sizeof(made));
	return r;
}

int aws_keys_parse(struct span text, struct aws_keys *keys, struct error *err)
{
	struct cursor rest = cursor_of(text);
	struct span id = span_trim(cursor_until(&rest, ':'));
	struct span secret = span_trim(cursor_until(&rest, ':'));
	int r = aws_keys_set(keys, id, secret, span_trim(span_of(rest.at, rest.left)), err);

	return r < 0 ? fail(err, r, "%s; write ACCESS_KEY_ID:SECRET_ACCESS_KEY[:SESSION_TOKEN]",
			    err->text) :
		       0;
}

int aws_role_check(const char *arn, struct error *err)
{
	int name_at = 0;

	sscanf(arn, "arn:%*[a-z-]:iam::%*12[0-9]:role/%n", &name_at);
	if (name_at == 0 || !arn[name_at] || !span_is_word(span_text(arn)) ||
	    strlen(arn) >= AWS_ROLE_SIZE)
		return fail(err, -EINVAL,
			    "a role is named like arn:aws:iam::123456789012:role/NAME, in up to %d "
			    "characters",
			    AWS_ROLE_SIZE - 1);
	return 0;
}

void aws_keys_fields(struct wire *w, struct aws_keys *keys)
{
	WIRE_TEXT(w, keys->id);
	WIRE_TEXT(w, keys->secret);
	WIRE_TEXT(w, keys->token);
	if (!w->error)
		wire_check(w, span_is_word(span_text(keys->id)) &&
				      span_is_word(span_text(keys->token)));
}
