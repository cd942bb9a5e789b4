/* For this folder alone. */
#pragma once

#include <mbedtls/ssl.h>

#include "lib/tls/tls.h"
#include "lib/tls/tls_path.h"

struct tls_config {
	mbedtls_ssl_config ssl;
	enum tls_role role;
	bool prefers_chacha;
	struct span roots;
	struct tls_authorities authorities;
	mbedtls_x509_crt cert;
	mbedtls_pk_context key;
	/* Its maker counts as one of each. */
	unsigned int users, key_users;
};

/* Returns code, with the words for a code of mbedtls. */
int tls_fail(struct error *err, int code, const char *what, int library_code);

/* Each gives up one of those counts. */
void tls_config_drop_key(struct tls_config *config);
void tls_config_drop(struct tls_config *config);
