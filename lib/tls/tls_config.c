/* What TLS sessions share: keys, CAs, versions and algorithms. */
#include "lib/tls/tls_config.h"

#include <mbedtls/error.h>
#include <mbedtls/psa_util.h>
#include <psa/crypto.h>

#include "lib/tls/pki_parse.h"
#include "lib/tls/tls_web.h"

/* An error of mbedtls is the sum of a high-level code, in these bits, and a low-level one. */
#define HIGH_LEVEL_BITS 0xff80

/* ChaCha20 needs no special instructions, which an emulator runs slowly. */
static const int suites[] = {
	MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
	MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
	MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
	0,
};

static const uint16_t groups[] = {
	MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
	MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1,
	MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1,
	MBEDTLS_SSL_IANA_TLS_GROUP_NONE,
};

int tls_fail(struct error *err, int code, const char *what, int library_code)
{
	char why[ERROR_SIZE / 2];
	int high = -(-library_code & HIGH_LEVEL_BITS);

	if (high == MBEDTLS_ERR_X509_UNKNOWN_SIG_ALG || high == MBEDTLS_ERR_PK_UNKNOWN_PK_ALG ||
	    high == MBEDTLS_ERR_PK_UNKNOWN_NAMED_CURVE)
		return fail(err, code,
			    "%s: a type of key or signature is not supported; " PKI_KEY_TYPES,
			    what);
	mbedtls_strerror(library_code, why, sizeof(why));
	return fail(err, code, "%s: %s", what, why);
}

/* mbedtls takes PEM only with its terminator. */
static int terminate(struct buf *text, struct span pem, const char *what, struct error *err)
{
	if (pem.len == 0)
		return fail(err, -EINVAL, "%s is empty", what);
	if (buf_reserve(text, pem.len + 1) < 0)
		return fail(err, -EMSGSIZE, "%s is over %d bytes", what, TLS_PEM_MAX);
	buf_put(text, pem.data, pem.len);
	return buf_put(text, "", 1);
}

static int parse_certificates(mbedtls_x509_crt *chain, struct span pem, const char *what,
			      struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(TLS_PEM_MAX + 1);
	int r = terminate(&text, pem, what, err);

	if (r < 0)
		return r;
	r = mbedtls_x509_crt_parse(chain, text.data, text.len);
	if (r > 0)
		return fail(err, -EINVAL,
			    "%s has %d damaged or unsupported entries; for keys, " PKI_KEY_TYPES,
			    what, r);
	if (r < 0) {
		fail(err, 0, "%s is not a usable certificate in PEM form", what);
		return tls_fail(err, -EINVAL, err->text, r);
	}
	return 0;
}

static int parse_key(struct tls_config *c, struct span pem, struct error *err)
{
	__attribute__((cleanup(buf_wipe))) struct buf text = BUF_INIT(TLS_PEM_MAX + 1);
	int r = terminate(&text, pem, "the private key", err);

	if (r < 0)
		return r;
	r = mbedtls_pk_parse_key(&c->key, text.data, text.len, NULL, 0, mbedtls_psa_get_random,
				 MBEDTLS_PSA_RANDOM_STATE);
	if (r != 0)
		return tls_fail(err, -EINVAL,
				"the private key is not a usable, unencrypted key in PEM form", r);
	if (mbedtls_pk_check_pair(&c->cert.pk, &c->key, mbedtls_psa_get_random,
				  MBEDTLS_PSA_RANDOM_STATE) != 0)
		return fail(err, -EINVAL, "the private key does not belong to the certificate");
	return 0;
}

static int configure(struct tls_config *c, enum tls_role role, const struct tls_files *files,
		     struct error *err)
{
	bool server = role == TLS_SERVER || role == TLS_SERVER_OPEN || role == TLS_WEB_SERVER;
	bool checks_peer = role == TLS_SERVER || role == TLS_CLIENT || role == TLS_WEB_CLIENT;
	bool has_key = role != TLS_WEB_CLIENT;
	int r = psa_crypto_init();

	if (r != PSA_SUCCESS)
		return fail(err, -EIO, "start the random number generator: error %d", r);
	if (role == TLS_CLIENT || (checks_peer && files->ca.len > 0))
		r = parse_certificates(&c->authorities.ca, files->ca, "the CA certificate", err);
	if (r == 0 && has_key)
		r = parse_certificates(&c->cert, files->cert, "the certificate", err);
	if (r == 0 && has_key)
		r = parse_key(c, files->key, err);
	if (r == 0 && tls_authorities_index(&c->authorities) < 0)
		r = fail(err, -ENOMEM, "set up TLS: out of memory");
	if (r < 0)
		return r;

	r = mbedtls_ssl_config_defaults(&c->ssl,
					server ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
					MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT);
	if (r == 0 && has_key)
		r = mbedtls_ssl_conf_own_cert(&c->ssl, &c->cert, &c->key);
	if (r != 0)
		return tls_fail(err, -ENOMEM, "set up TLS", r);
	mbedtls_ssl_conf_rng(&c->ssl, mbedtls_psa_get_random, MBEDTLS_PSA_RANDOM_STATE);
	mbedtls_ssl_conf_min_tls_version(&c->ssl, MBEDTLS_SSL_VERSION_TLS1_3);
	mbedtls_ssl_conf_tls13_key_exchange_modes(&c->ssl,
						  MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL);
	mbedtls_ssl_conf_ciphersuites(&c->ssl, suites);
	mbedtls_ssl_conf_groups(&c->ssl, groups);
	mbedtls_ssl_conf_ca_chain(&c->ssl, &c->authorities.ca, NULL);
	mbedtls_ssl_conf_authmode(&c->ssl, checks_peer ? MBEDTLS_SSL_VERIFY_REQUIRED :
							 MBEDTLS_SSL_VERIFY_NONE);
	if ((role == TLS_WEB_CLIENT || role == TLS_WEB_SERVER) && (r = tls_web_configure(c)) != 0)
		return tls_fail(err, -EINVAL, "set up TLS", r);
	return 0;
}

int tls_config_new(enum tls_role role, const struct tls_files *files, struct tls_config **out,
		   struct error *err)
{
	struct tls_config *c = malloc(sizeof(*c));

	if (!c)
		return fail(err, -ENOMEM, "set up TLS: %m");
	*c = (struct tls_config){ .role = role,
				  .authorities.digests = BUF_INIT(TLS_PEM_MAX),
				  .users = 1,
				  .key_users = 1 };
	mbedtls_ssl_config_init(&c->ssl);
	mbedtls_x509_crt_init(&c->authorities.ca);
	mbedtls_x509_crt_init(&c->cert);
	mbedtls_pk_init(&c->key);

	int r = configure(c, role, files, err);

	if (r < 0) {
		tls_config_free(c);
		return r;
	}
	*out = c;
	return 0;
}

/* Only a handshake looks at keys and certificates. mbedtls wipes what it frees. */
void tls_config_drop_key(struct tls_config *config)
{
	if (--config->key_users > 0)
		return;
	mbedtls_x509_crt_free(&config->authorities.ca);
	mbedtls_x509_crt_free(&config->cert);
	mbedtls_pk_free(&config->key);
	buf_done(&config->authorities.digests);
}

void tls_config_drop(struct tls_config *config)
{
	if (--config->users > 0)
		return;
	mbedtls_ssl_config_free(&config->ssl);
	free(config);
}

void tls_config_free(struct tls_config *config)
{
	if (!config)
		return;
	tls_config_drop_key(config);
	tls_config_drop(config);
}

void tls_config_heed(struct tls_config *config, const struct trust *revocations)
{
	config->authorities.revocations = revocations;
}

void tls_config_add_roots(struct tls_config *config, struct span roots)
{
	config->roots = roots;
}
