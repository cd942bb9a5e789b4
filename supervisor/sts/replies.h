/* What STS and the metadata service answer, neither of which is trusted. */
#pragma once

#include <time.h>

#include "lib/aws/role_msg.h"

/* Reads the answer to AssumeRole. Returns 0, -EBADMSG, or -ETIME if the keys have expired by now. */
int reply_assumed(struct span xml, time_t now, struct role_answer *answer, struct error *err);

/* Puts STS's refusal into printable words that quote none of the keys. Returns -EACCES. */
int reply_refused(int status, struct span xml, const struct aws_keys *used, struct error *err);

/* Reads the instance role's keys. Returns 0 or -EBADMSG. */
int reply_instance_keys(struct span json, struct aws_keys *keys, struct error *err);
