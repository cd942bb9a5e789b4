/* Files that a client sends ahead of a build. Their bytes go from the gateway to the depot. */
#pragma once

#include "supervisor/broker/broker.h"

#define UPLOAD_TOKEN_LIFE_S 3600
/* That are open; and of those, that have one of the depot's threads. */
#define UPLOADS_MAX 1024
#define TENANT_UPLOADS_MAX 256
#define UPLOADS_STORING_MAX 32
#define TENANT_UPLOADS_STORING_MAX 8

/* For TEMPLATE_UPLOAD_FIND and TEMPLATE_UPLOAD. */
void uploads_find(struct broker *b, const struct broker_msg *m);
void uploads_take(struct broker *b, const struct broker_msg *m);

/* Whether this broker gave the request's token, for its upload, to a peer of this tenant and role. */
bool uploads_token_is_right(const struct broker *b, const struct broker_msg *m,
			    struct refusal *obstacle);
