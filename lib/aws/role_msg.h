/*
 * Assuming a role for a sandbox. Egress sends LINK_ASSUME. The broker sends core CORE_ASSUME, with a
 * sealed request and one end of a channel, and egress LINK_KEYS with the other. kiln-sts reads the
 * request and sends one answer. So only the broker and kiln-sts see the keys that the secret holds.
 */
#pragma once

#include "lib/aws/keys.h"
#include "lib/egress/grant.h"

/* The shortest that STS gives. */
#define ROLE_LIFE_S 900
/* For its calls. The look-up of a name may take 5 s more. */
#define ROLE_PATIENCE_MS 15000
#define ROLE_REQUEST_BYTES_MAX (EGRESS_CA_MAX + SECRET_VALUE_MAX + 4 * KIB)

enum sts_fd {
	STS_FD_REQUEST = 3,
	STS_FD_ANSWER,
	STS_FD_ROOTS, /* as EGRESS_FD_ROOTS */
};

struct role_request {
	char role[AWS_ROLE_SIZE];
	char sandbox[SANDBOX_ID_SIZE];
	char tenant[65];
	struct span keys; /* the secret's value: empty for the machine's instance role */
	char sts[EGRESS_URL_SIZE];
	char region[AWS_REGION_SIZE];
	char metadata[EGRESS_URL_SIZE];
	struct span ca;
};

struct role_answer {
	char problem[ERROR_SIZE]; /* if empty, the rest is there */
	struct aws_keys keys;
	uint32_t life_s; /* from now */
};

wire_fn role_request_fields, role_answer_fields;

/* Answers with a problem. If that cannot be sent, egress still sees the channel close. */
void role_refuse(int channel, const char *problem);
