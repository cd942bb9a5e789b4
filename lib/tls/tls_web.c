/* The versions and algorithms for the world's servers and clients. */
#include "lib/tls/tls_web.h"

#include "lib/linux/emulated.h"
#include "lib/tls/tls_vet.h"

#define HELLO_BYTES_BEFORE_SESSION_ID (5 + 4 + 2 + 32)

#define CHACHA_1_3 MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256
#define AES_1_3 MBEDTLS_TLS1_3_AES_128_GCM_SHA256, MBEDTLS_TLS1_3_AES_256_GCM_SHA384
#define CHACHA_1_2                                             \
	MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, \
		MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
#define AES_1_2                                                  \
	MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,         \
		MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,   \
		MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, \
		MBEDTLS_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384

static const int aes_first[] = { AES_1_3, CHACHA_1_3, AES_1_2, CHACHA_1_2, 0 };
static const int chacha_first[] = { CHACHA_1_3, AES_1_3, CHACHA_1_2, AES_1_2, 0 };
static const int chacha_alone_in_1_3[] = { CHACHA_1_3, CHACHA_1_2, AES_1_2, 0 };

static const uint16_t groups[] = {
	MBEDTLS_SSL_IANA_TLS_GROUP_X25519,    MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1,
	MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1, MBEDTLS_SSL_IANA_TLS_GROUP_SECP521R1,
	MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
};

static const char *protocols[] = { "http/1.1", NULL };

void tls_config_prefer_chacha(struct tls_config *config, bool prefer)
{
	config->prefers_chacha = prefer;
	mbedtls_ssl_conf_ciphersuites(&config->ssl, prefer ? chacha_first : aes_first);
}

int tls_web_configure(struct tls_config *config)
{
	mbedtls_ssl_conf_min_tls_version(&config->ssl, MBEDTLS_SSL_VERSION_TLS1_2);
	tls_config_prefer_chacha(config, cpu_is_emulated() || !__builtin_cpu_supports("aes"));
	mbedtls_ssl_conf_groups(&config->ssl, groups);
	if (config->role == TLS_WEB_CLIENT)
		mbedtls_ssl_conf_ca_cb(&config->ssl, tls_vet_find_cas, config);
	return mbedtls_ssl_conf_alpn_protocols(&config->ssl, protocols);
}

bool tls_web_offers_chacha(struct span hello)
{
	struct cursor c = cursor_of(hello);
	uint32_t len, suite;
	struct span passed;

	if (cursor_take(&c, HELLO_BYTES_BEFORE_SESSION_ID, &passed) < 0 ||
	    cursor_be(&c, 1, &len) < 0 || cursor_take(&c, len, &passed) < 0 ||
	    cursor_be(&c, 2, &len) < 0)
		return false;
	for (size_t left = len / 2; left > 0 && cursor_be(&c, 2, &suite) == 0; left--)
		if (suite == CHACHA_1_3)
			return true;
	return false;
}

/* In TLS 1.3 mbedtls takes the client's first suite that it has, whatever its own order. */
void tls_web_insist_on_chacha(struct tls_config *config, bool insist)
{
	mbedtls_ssl_conf_ciphersuites(&config->ssl, insist ? chacha_alone_in_1_3 : chacha_first);
}
