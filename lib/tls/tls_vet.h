/* For this folder alone: whether a TLS_WEB_CLIENT believes its server. */
#pragma once

#include "lib/ip.h"
#include "lib/tls/pki.h"
#include "lib/tls/tls_config.h"

struct tls_vetting {
	const struct tls_config *config;
	char name[PKI_HOST_SIZE]; /* what the server must be */
	struct ip address;	  /* the same, if it is one */
	struct error problem;	  /* the one nearest to the root; empty if there is none */
};

/* mbedtls's callbacks: the first with the struct tls_config, the second with a struct tls_vetting. */
int tls_vet_find_cas(void *context, const mbedtls_x509_crt *child, mbedtls_x509_crt **found);
int tls_vet(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *flags);
