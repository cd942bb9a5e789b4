/* What a secret is made of, whether it is stored or given to one sandbox. */
#pragma once

#include "lib/egress/grant.h"

#define SECRET_HEADER_DEFAULT "Authorization"

/* Each returns 0 or -EINVAL. The message does not name the field, and never quotes a value. */
int secret_name_check(const char *name, struct error *err);
int secret_value_check(struct span value, struct error *err);
/* Refuses those that frame or route a request. */
int secret_header_check(const char *header, struct error *err);
/* As rules_add(), and refuses a rule that is for anybody's host. */
int secret_hosts_add(struct buf *list, const char *text, struct error *err);

#define cleanup_wipe __attribute__((cleanup(buf_wipe)))
