/* AWS's keys, and the names of roles. No message here quotes a key. */
#pragma once

#include "lib/error.h"
#include "lib/msg/wire.h"

/* Each is one word of printable ASCII, which is safe in a header. */
struct aws_keys {
	char id[129];
	char secret[129];
	char token[8193]; /* empty unless they are a session's */
};

/* Returns 0 or -EINVAL. */
int aws_keys_set(struct aws_keys *keys, struct span id, struct span secret, struct span token,
		 struct error *err);
/* The same for "ID:SECRET[:TOKEN]", with any blanks around each. */
int aws_keys_parse(struct span text, struct aws_keys *keys, struct error *err);

/* Returns 0 if it is the ARN of an IAM role, or -EINVAL. */
int aws_role_check(const char *arn, struct error *err);

void aws_keys_fields(struct wire *w, struct aws_keys *keys);
