/*
 * Stands in for the TLS_WEB roles, which only a node has a use for. They need x86 and kiln's own
 * configuration of mbedtls. Here no such configuration can be made, so the last three never run.
 */
#include "lib/tls/tls_vet.h"
#include "lib/tls/tls_web.h"

int tls_web_configure(struct tls_config *config)
{
	(void)config;
	return MBEDTLS_ERR_SSL_FEATURE_UNAVAILABLE;
}

bool tls_web_offers_chacha(struct span hello)
{
	(void)hello;
	return false;
}

void tls_web_insist_on_chacha(struct tls_config *config, bool insist)
{
	(void)config, (void)insist;
}

int tls_vet(void *context, mbedtls_x509_crt *cert, int depth, uint32_t *flags)
{
	(void)context, (void)cert, (void)depth, (void)flags;
	return MBEDTLS_ERR_X509_FATAL_ERROR;
}
