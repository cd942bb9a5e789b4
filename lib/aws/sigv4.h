/* AWS's Signature Version 4, in the Authorization header. */
#pragma once

#include <time.h>

#include "lib/aws/keys.h"
#include "lib/egress/grant.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_SERVICE_SIZE 65
/* Of the headers that sigv4_sign() is given. */
#define SIGV4_HEADERS_MAX 256
/* For a request's target and headers, in their canonical form. */
#define SIGV4_CANONICAL_MAX (512 * KIB)

struct sigv4_scope {
	char region[AWS_REGION_SIZE];
	char service[SIGV4_SERVICE_SIZE];
};

/* What an Authorization header says, apart from its date and its signature. It borrows the text. */
struct sigv4_claim {
	struct span key_id;
	struct sigv4_scope scope;
	struct span signed_headers; /* names, between semicolons */
};

/* Returns 0 or -EBADMSG. */
int sigv4_parse(const char *authorization, struct sigv4_claim *claim, struct error *err);

struct sigv4_request {
	const char *method;
	const char *target;  /* the path and any query, as they are sent */
	struct span headers; /* as in lib/text/http_text.h, and as they are sent, with Host */
	/* Those to sign, as in a claim. Host always is, and any that the request lacks is not. */
	struct span signed_headers;
	const char *payload_hash;
	struct sigv4_scope scope;
};

/*
 * Appends the request's headers to out, with X-Amz-Date, X-Amz-Security-Token and Authorization made
 * anew. Returns 0, or -EMSGSIZE or -ENOMEM with out unchanged.
 */
int sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys, time_t now,
	       struct buf *out);

/* Whether the service is S3 or of its kin, whose paths are signed as they are. */
bool sigv4_is_s3(const char *service);
