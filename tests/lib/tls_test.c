#include <mbedtls/oid.h>
#include <mbedtls/psa_util.h>
#include <mbedtls/ssl.h>
#include <mbedtls/x509_crt.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/tls/pki.h"
#include "lib/tls/tls.h"
#include "lib/util.h"
#include "tests/support/test.h"

#define DAY_S (24L * 60 * 60)
#define ROUNDS_MAX 10
#define tls_test(name) cmocka_unit_test_setup(name, trust_the_ca)

static struct pki_pair ca, other_ca, node, user;
static time_t now;
/* What the next meeting goes by. */
static struct trust trust;
static enum tls_role client_role;

static struct end {
	int fd;
	struct tls_config *config;
	struct tls *tls;
	int result;
	struct error err;
} server, client;

static struct pki_pair issue(enum pki_use use, const char *subject, const struct pki_pair *issuer,
			     time_t not_after)
{
	struct pki_request request = { use, subject, { NULL }, now - 2 * DAY_S, not_after };
	struct pki_pair pair;
	struct error err;

	if (use == PKI_SERVER) {
		request.hosts[0] = "node.test";
		request.hosts[1] = "127.0.0.1";
		request.hosts[2] = "::1";
	}
	assert_int_equal(pki_issue(&request, issuer, &pair, &err), 0);
	return pair;
}

static int make_certificates(void **state)
{
	(void)state;
	now = time(NULL);
	ca = issue(PKI_AUTHORITY, "CN=ca", NULL, now + DAY_S);
	other_ca = issue(PKI_AUTHORITY, "CN=ca", NULL, now + DAY_S);
	node = issue(PKI_SERVER, "CN=node", &ca, now + DAY_S);
	user = issue(PKI_CLIENT, "O=dev,OU=operator,CN=me", &ca, now + DAY_S);
	return 0;
}

static int trust_the_ca(void **state)
{
	(void)state;
	trust.ca = span_text(ca.cert);
	trust.revoked_count = 0;
	client_role = TLS_CLIENT;
	return 0;
}

static void end_close(struct end *e)
{
	if (e->config)
		close_fd(&e->fd);
	tls_free(e->tls);
	tls_config_free(e->config);
	*e = (struct end){ 0 };
}

static void end_open(struct end *e, int fd, const struct pki_pair *own, const char *host)
{
	struct tls_files files = { span_text(ca.cert), span_text(own->cert), span_text(own->key) };

	if (e == &server || client_role == TLS_CLIENT_UNCHECKED)
		files.ca = e == &server ? trust.ca : span_of(NULL, 0);
	end_close(e);
	e->fd = fd;
	e->result = -EAGAIN;
	assert_int_equal(tls_config_new(e == &server ? TLS_SERVER : client_role, &files, &e->config,
					&e->err),
			 0);
	tls_config_heed(e->config, &trust);
	assert_int_equal(tls_new(e->config, fd, host, &e->tls, &e->err), 0);
}

static void meet(const struct pki_pair *server_pair, const struct pki_pair *client_pair,
		 const char *host)
{
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	end_open(&server, fds[0], server_pair, NULL);
	end_open(&client, fds[1], client_pair, host);
	for (int round = 0; round < ROUNDS_MAX; round++) {
		struct end *e = round % 2 ? &server : &client;

		if (e->result == -EAGAIN)
			e->result = tls_handshake(e->tls, &e->err);
	}
}

static void the_server_is_known_by_name_or_address(void **state)
{
	static const char *const good[] = { "node.test", "127.0.0.1", "::1" };
	static const char *const bad[] = { "other.test", "127.0.0.2", "node" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(good); i++) {
		meet(&node, &user, good[i]);
		assert_true(client.result == 0 && server.result == 0);
		meet(&node, &user, bad[i]);
		assert_int_equal(client.result, -EACCES);
		assert_contains(client.err.text, "another name");
	}
	meet(&node, &user, NULL);
	assert_true(client.result < 0 && client.result != -EAGAIN);

	struct pki_pair impostor = issue(PKI_SERVER, "CN=node", &other_ca, now + DAY_S);

	meet(&impostor, &user, "node.test");
	assert_int_equal(client.result, -EACCES);
	assert_contains(client.err.text, "not signed");
	assert_int_equal(server.result, -EACCES);
	assert_contains(server.err.text, "refused our certificate: it is not signed");
}

static void a_refused_client_is_told_why(void **state)
{
	const struct {
		struct pki_pair pair;
		const char *words;
	} cases[] = {
		{ issue(PKI_CLIENT, "CN=a", &ca, now - 60), "expired" },
		{ issue(PKI_CLIENT, "CN=a", &other_ca, now + DAY_S), "not signed" },
		{ node, "not meant for this use" },
	};
	char byte;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		meet(&node, &cases[i].pair, "node.test");
		assert_int_equal(server.result, -EACCES);
		assert_contains(server.err.text, cases[i].words);
		assert_int_equal(tls_read(client.tls, &byte, 1, &client.err), -EACCES);
		assert_contains(client.err.text, cases[i].words);
	}
}

static void the_peer_is_read_from_its_certificate(void **state)
{
	struct pki_pair garbled = issue(PKI_CLIENT, "OU=\\FF,CN=a", &ca, now + DAY_S);
	struct peer peer;

	(void)state;
	meet(&node, &user, "node.test");
	assert_int_equal(tls_peer(server.tls, &peer, &server.err), 0);
	assert_string_equal(peer.name, "me");
	assert_string_equal(peer.tenant, "dev");
	assert_string_equal(peer.role, "operator");
	assert_int_equal(peer.not_after_s, now + DAY_S);
	assert_true(peer.serial[0] &&
		    strspn(peer.serial, "0123456789abcdef") == strlen(peer.serial));
	assert_int_equal(tls_peer(client.tls, &peer, &client.err), 0);
	assert_string_equal(peer.tenant, "");
	meet(&node, &garbled, "node.test");
	assert_int_equal(tls_peer(server.tls, &peer, &server.err), -EINVAL);
	assert_contains(server.err.text, "OU is not UTF-8");
}

static struct pki_info info_of(const struct pki_pair *pair)
{
	struct pki_info info;
	struct error err;

	assert_int_equal(pki_read(span_text(pair->cert), 0, &info, &err), 0);
	return info;
}

static struct revocation *revoke_pair(const struct pki_pair *pair)
{
	struct revocation *r = &trust.revoked[trust.revoked_count++];
	struct pki_info info = info_of(pair);

	strcpy(r->issuer, info.peer.issuer);
	strcpy(r->serial, info.peer.serial);
	return r;
}

/* What the server would now say of the client that it has met. */
static int recheck(const char *cas)
{
	struct tls_files files = { span_text(cas), span_text(node.cert), span_text(node.key) };
	struct tls_config *config = NULL;

	assert_int_equal(tls_config_new(TLS_SERVER, &files, &config, &server.err), 0);
	tls_config_heed(config, &trust);

	int r = tls_recheck(server.tls, config);

	tls_config_free(config);
	return r;
}

static void assert_let_in(const struct pki_pair *pair)
{
	meet(&node, pair, "node.test");
	assert_true(client.result == 0 && server.result == 0);
}

static void assert_told(const struct pki_pair *pair, const char *words)
{
	char byte;

	meet(&node, pair, "node.test");
	assert_int_equal(server.result, -EACCES);
	assert_int_equal(tls_read(client.tls, &byte, 1, &client.err), -EACCES);
	assert_contains(client.err.text, words);
}

static void a_server_with_no_ca_lets_nobody_in(void **state)
{
	struct pki_pair lone = issue(PKI_CLIENT, "CN=a", NULL, now + DAY_S);

	(void)state;
	assert_let_in(&user);
	assert_int_equal(recheck(""), -EACCES);
	trust.ca = span_of(NULL, 0);
	assert_told(&user, "not signed");
	assert_contains(server.err.text, "no CA is trusted");
	assert_told(&lone, "not signed");
}

static void a_revocation_binds_one_serial_of_one_issuer_or_of_any(void **state)
{
	struct pki_pair twin = issue(PKI_CLIENT, "O=dev,OU=operator,CN=me", &ca, now + DAY_S);
	struct revocation *r;
	struct peer peer;

	(void)state;
	assert_let_in(&user);
	assert_int_equal(tls_peer(server.tls, &peer, &server.err), 0);
	assert_string_equal(peer.issuer, info_of(&ca).subject_hash);
	assert_int_equal(recheck(ca.cert), 0);
	r = revoke_pair(&user);
	assert_int_equal(recheck(ca.cert), -EKEYREVOKED);
	assert_told(&user, "revoked");
	assert_contains(server.err.text, "revoked");
	assert_let_in(&twin);
	r->issuer[0] ^= 1;
	assert_let_in(&user);
	r->issuer[0] = '\0';
	assert_told(&user, "revoked");
}

static void a_revoked_intermediate_binds_and_a_root_does_not(void **state)
{
	struct pki_pair middle = issue(PKI_AUTHORITY, "CN=middle", &ca, now + DAY_S);
	struct pki_pair alone = issue(PKI_CLIENT, "CN=a", &middle, now + DAY_S), below = alone;

	(void)state;
	strcpy(strchr(below.cert, '\0'), middle.cert);
	revoke_pair(&ca);
	assert_let_in(&below);
	assert_int_equal(recheck(ca.cert), 0);
	revoke_pair(&middle);
	assert_int_equal(recheck(ca.cert), -EKEYREVOKED);
	assert_told(&below, "revoked");
	assert_let_in(&user);

	/* Also where the configuration names the intermediate itself. */
	trust.ca = span_text(middle.cert);
	assert_told(&alone, "revoked");
	trust.revoked_count = 0;
	assert_let_in(&alone);
}

static void a_session_stands_while_some_trusted_ca_has_its_issuers_key(void **state)
{
	struct pki_request request = {
		PKI_AUTHORITY, "CN=ca", { NULL }, now - 60, now + 9 * DAY_S
	};
	cleanup_buf struct buf renewed = BUF_INIT(PKI_PEM_SIZE);
	char both[2 * PKI_PEM_SIZE];

	(void)state;
	assert_int_equal(pki_sign(&request, span_text(ca.key), span_of(NULL, 0), span_text(ca.key),
				  &renewed, &server.err),
			 0);
	assert_int_equal(buf_put(&renewed, "", 1), 0);
	sprintf(both, "%s%s", other_ca.cert, ca.cert);
	assert_let_in(&user);
	assert_int_equal(recheck(both), 0);
	assert_int_equal(recheck((char *)renewed.data), 0);
	assert_int_equal(recheck(other_ca.cert), -EACCES);
	revoke_pair(&user);
	assert_int_equal(recheck((char *)renewed.data), -EKEYREVOKED);
}

static void sessions_outlive_their_config_even_in_the_handshake(void **state)
{
	int fds[2];
	char byte;

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	end_open(&server, fds[0], &node, NULL);
	end_open(&client, fds[1], &user, "node.test");
	tls_config_free(server.config);
	server.config = NULL;
	assert_int_equal(tls_handshake(client.tls, &client.err), -EAGAIN);
	assert_int_equal(tls_handshake(server.tls, &server.err), -EAGAIN);
	assert_int_equal(tls_handshake(client.tls, &client.err), 0);
	assert_int_equal(tls_handshake(server.tls, &server.err), 0);
	assert_int_equal(tls_write(server.tls, span_text("x"), &server.err), 0);
	assert_int_equal(tls_flush(server.tls, &server.err), 0);
	assert_int_equal(tls_read(client.tls, &byte, 1, &client.err), 1);
	assert_int_equal(recheck(ca.cert), 0);
	close_fd(&server.fd);
}

static void an_unchecked_client_sees_the_servers_key_and_certificate(void **state)
{
	struct pki_pair stranger = issue(PKI_SERVER, "CN=new", NULL, now - 60);
	cleanup_buf struct buf pem = BUF_INIT(PKI_PEM_SIZE);
	char fingerprint[FINGERPRINT_SIZE];

	(void)state;
	meet(&stranger, &user, "other.test");
	assert_int_equal(client.result, -EACCES);
	client_role = TLS_CLIENT_UNCHECKED;
	meet(&stranger, &user, "other.test");
	assert_true(client.result == 0 && server.result == 0);
	tls_peer_fingerprint(client.tls, fingerprint);
	assert_string_equal(fingerprint, info_of(&stranger).fingerprint);
	assert_int_equal(tls_peer_certificate(client.tls, &pem), 0);
	assert_string_equal((char *)pem.data, stranger.cert);
	assert_int_equal(pem.len, strlen(stranger.cert));
}

static int plain_send(void *fd, const unsigned char *data, size_t len)
{
	return (int)write(*(int *)fd, data, len);
}

static int plain_receive(void *fd, unsigned char *data, size_t len)
{
	ssize_t n = read(*(int *)fd, data, len);

	return n < 0 ? MBEDTLS_ERR_SSL_WANT_READ : (int)n;
}

/* Returns the client's result. tls_config_new() would not take a key that does not fit. */
static int meet_server_with_key(const char *key_pem)
{
	mbedtls_ssl_context ssl = { 0 };
	mbedtls_ssl_config config = { 0 };
	mbedtls_x509_crt cert = { 0 };
	mbedtls_pk_context key = { 0 };
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
	end_open(&client, fds[1], &user, NULL);
	assert_false(mbedtls_x509_crt_parse(&cert, (uint8_t *)node.cert, strlen(node.cert) + 1) ||
		     mbedtls_pk_parse_key(&key, (const uint8_t *)key_pem, strlen(key_pem) + 1, NULL,
					  0, mbedtls_psa_get_random, NULL) ||
		     mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_SERVER,
						 MBEDTLS_SSL_TRANSPORT_STREAM,
						 MBEDTLS_SSL_PRESET_DEFAULT) ||
		     mbedtls_ssl_conf_own_cert(&config, &cert, &key));
	mbedtls_ssl_conf_rng(&config, mbedtls_psa_get_random, NULL);
	assert_int_equal(mbedtls_ssl_setup(&ssl, &config), 0);
	mbedtls_ssl_set_bio(&ssl, &fds[0], plain_send, plain_receive, NULL);
	assert_int_equal(tls_handshake(client.tls, &client.err), -EAGAIN);
	assert_int_equal(mbedtls_ssl_handshake(&ssl), MBEDTLS_ERR_SSL_WANT_READ);
	client.result = tls_handshake(client.tls, &client.err);
	mbedtls_ssl_free(&ssl);
	mbedtls_ssl_config_free(&config);
	mbedtls_x509_crt_free(&cert);
	mbedtls_pk_free(&key);
	close(fds[0]);
	return client.result;
}

static void an_unchecked_server_must_still_hold_its_key(void **state)
{
	(void)state;
	client_role = TLS_CLIENT_UNCHECKED;
	assert_int_equal(meet_server_with_key(node.key), 0);
	assert_int_equal(meet_server_with_key(user.key), -EPROTO);
}

static void more_than_the_socket_holds_arrives_whole_and_then_ends(void **state)
{
	static uint8_t sent[MIB], got[MIB + 1];
	size_t len = 0;
	ssize_t n;

	(void)state;
	meet(&node, &user, "node.test");
	random_fill(sent, sizeof(sent));
	assert_int_equal(tls_write(client.tls, span_of(sent, sizeof(sent)), &client.err), 0);
	tls_end(client.tls);
	assert_int_equal(tls_read(server.tls, got, 1, &server.err), -EAGAIN);
	assert_int_equal(tls_flush(client.tls, &client.err), 0);
	assert_true(tls_unsent(client.tls) > 0);
	assert_int_equal(tls_read(server.tls, got, 1, &server.err), 1);
	assert_true(tls_pending(server.tls));
	for (len = 1; (n = tls_read(server.tls, got + len, sizeof(got) - len, &server.err));) {
		assert_true(n > 0 || (n == -EAGAIN && tls_unsent(client.tls) > 0));
		len += MAX(n, 0);
		tls_trim(server.tls);
		if (n < 0)
			assert_int_equal(tls_flush(client.tls, &client.err), 0);
	}
	assert_int_equal(len, sizeof(sent));
	assert_memory_equal(got, sent, len);

	close_fd(&client.fd);
	assert_int_equal(tls_write(server.tls, span_text("late"), &server.err), 0);
	assert_int_equal(tls_flush(server.tls, &server.err), -EPIPE);
}

static const char *config_problem(const char *ca_pem, const char *cert, const char *key)
{
	struct tls_files files = { span_text(ca_pem), span_text(cert), span_text(key) };
	struct tls_config *config = NULL;
	static struct error err;
	int r = tls_config_new(TLS_CLIENT, &files, &config, &err);

	tls_config_free(config);
	return r < 0 ? err.text : "";
}

static void as_saved_on_windows(char *out, const char *pem)
{
	out += sprintf(out, "\xef\xbb\xbf# a comment\r\n\r\n");
	for (; *pem; pem++)
		out += sprintf(out, *pem == '\n' ? "\r%c" : "%c", *pem);
}

static void bad_files_are_named_and_untidy_ones_work(void **state)
{
	char cert[2 * PKI_PEM_SIZE], key[2 * PKI_PEM_SIZE];

	(void)state;
	as_saved_on_windows(cert, node.cert);
	as_saved_on_windows(key, node.key);
	assert_string_equal(config_problem(ca.cert, cert, key), "");
	assert_contains(config_problem("", node.cert, node.key), "the CA certificate is empty");
	assert_contains(config_problem(ca.cert, node.key, node.key), "the certificate is not");
	assert_contains(config_problem(ca.cert, node.cert, node.cert), "the private key is not");
	assert_contains(config_problem(ca.cert, node.cert, user.key), "does not belong");
}

static void an_unknown_algorithm_is_answered_with_the_known_ones(void **state)
{
	static const char *const oids[] = { MBEDTLS_OID_ECDSA_SHA256,
					    MBEDTLS_OID_EC_ALG_UNRESTRICTED,
					    MBEDTLS_OID_EC_GRP_SECP256R1 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(oids); i++) {
		struct tls_config *config = NULL;
		mbedtls_x509_crt cert;
		struct error err;

		mbedtls_x509_crt_init(&cert);
		assert_int_equal(mbedtls_x509_crt_parse(&cert, (const uint8_t *)node.cert,
							strlen(node.cert) + 1),
				 0);

		struct tls_files files = { span_text(ca.cert), span_of(cert.raw.p, cert.raw.len),
					   span_text(node.key) };
		uint8_t *oid = memmem(cert.raw.p, cert.raw.len, oids[i], strlen(oids[i]));

		assert_int_equal(tls_config_new(TLS_SERVER, &files, &config, &err), 0);
		tls_config_free(config);
		assert_non_null(oid);
		oid[strlen(oids[i]) - 1] = 99;
		assert_int_equal(tls_config_new(TLS_SERVER, &files, &config, &err), -EINVAL);
		assert_contains(err.text, "use ECDSA");
		mbedtls_x509_crt_free(&cert);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		tls_test(the_server_is_known_by_name_or_address),
		tls_test(a_refused_client_is_told_why),
		tls_test(the_peer_is_read_from_its_certificate),
		tls_test(a_server_with_no_ca_lets_nobody_in),
		tls_test(a_revocation_binds_one_serial_of_one_issuer_or_of_any),
		tls_test(a_revoked_intermediate_binds_and_a_root_does_not),
		tls_test(a_session_stands_while_some_trusted_ca_has_its_issuers_key),
		tls_test(sessions_outlive_their_config_even_in_the_handshake),
		tls_test(an_unchecked_client_sees_the_servers_key_and_certificate),
		tls_test(an_unchecked_server_must_still_hold_its_key),
		tls_test(more_than_the_socket_holds_arrives_whole_and_then_ends),
		tls_test(an_unknown_algorithm_is_answered_with_the_known_ones),
		tls_test(bad_files_are_named_and_untidy_ones_work),
	};

	return cmocka_run_group_tests(tests, make_certificates, NULL);
}
