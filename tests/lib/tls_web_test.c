/* The public roots and the ClientHello, which lib/tls reads by itself; and who speaks TLS 1.2. */
#include "lib/tls/tls_web.h"

#include "lib/file.h"
#include "lib/tls/pki_parse.h"
#include "lib/tls/tls_constraints.h"
#include "lib/tls/tls_vet.h"
#include "tests/support/test.h"

#include <fcntl.h>

#define ROOTS "build/deps/roots/roots.der"

static struct error err;

static int count_found(struct tls_config *config, const mbedtls_x509_crt *child)
{
	mbedtls_x509_crt *found;
	int count = 0;

	assert_int_equal(tls_vet_find_cas(config, child, &found), 0);
	for (const mbedtls_x509_crt *each = found; each; each = each->next)
		count++;
	mbedtls_x509_crt_free(found);
	free(found);
	return count;
}

static struct tls_config *client_with(struct span roots)
{
	struct tls_config *config;

	assert_int_equal(tls_config_new(TLS_WEB_CLIENT, &(struct tls_files){}, &config, &err), 0);
	tls_config_add_roots(config, roots);
	return config;
}

static struct span shipped_roots(void)
{
	cleanup_close int fd = open(ROOTS, O_RDONLY | O_CLOEXEC);
	struct span roots;

	assert_int_equal(tls_roots_map(fd, &roots, &err), 0);
	return roots;
}

static void each_shipped_root_is_found_without_the_others(void **state)
{
	struct span roots = shipped_roots();
	struct tls_config *config = client_with(roots);
	size_t count = 0;

	(void)state;
	for (size_t at = 0; at < roots.len; count++) {
		cleanup_cert mbedtls_x509_crt root = {};

		assert_int_equal(mbedtls_x509_crt_parse_der(&root, roots.data + at, roots.len - at),
				 0);
		assert_in_range(count_found(config, &root), 1, 2);
		at += root.raw.len;
	}
	assert_true(count >= 50);
	tls_config_free(config);
}

static void roots_that_are_cut_or_damaged_are_read_within_bounds(void **state)
{
	struct span roots = shipped_roots();
	struct tls_config *config = client_with(roots);
	cleanup_cert mbedtls_x509_crt first = {};

	(void)state;
	assert_int_equal(mbedtls_x509_crt_parse_der(&first, roots.data, roots.len), 0);
	for (size_t len = 1; len < 2 * first.raw.len; len++) {
		cleanup_free uint8_t *copy = memcpy(malloc(len), roots.data, len);

		tls_config_add_roots(config, span_of(copy, len));
		assert_int_equal(count_found(config, &first), len >= first.raw.len);
		random_fill(copy + random_below(MIN(len, 256)), 1);
		assert_in_range(count_found(config, &first), 0, 1);
	}
	tls_config_free(config);
}

static void damaged_constraints_do_not_let_another_name_in(void **state)
{
	/* One extension, which permits a.test alone. */
	static const char whole[] = "\x30\x17\x30\x15\x06\x03\x55\x1d\x1e"
				    "\x04\x0e\x30\x0c\xa0\x0a\x30\x08\x82\x06"
				    "a.test";
	/* Of the string, the lists, the permitted list and its subtree: a tag and a length each. */
	const size_t first_length_at = 10, len = sizeof(whole) - 1;
	const struct ip none = {};

	(void)state;
	assert_true(tls_constraints_allow(span_of(whole, len), "b.a.test", &none));
	assert_false(tls_constraints_allow(span_of(whole, len), "b.test", &none));
	for (int round = 0; round < 1000; round++) {
		cleanup_free uint8_t *copy = memcpy(malloc(len), whole, len);

		copy[first_length_at + 2 * (size_t)random_below(4)] = 1 + random_below(255);
		assert_false(tls_constraints_allow(span_of(copy, len), "b.test", &none));
		random_fill(copy + random_below(len), 1);
		tls_constraints_allow(span_of(copy, len), "b.test", &none);
	}
}

static void chacha_is_seen_only_among_the_suites(void **state)
{
	enum {
		SESSION_ID_AT = 43
	};
	uint8_t hello[512];

	(void)state;
	for (int round = 0; round < 1000; round++) {
		size_t id_len = random_below(33), count = random_below(40),
		       chosen = random_below(60);
		uint8_t *suites = hello + SESSION_ID_AT + 1 + id_len + 2;

		for (size_t i = 0; i < sizeof(hello); i++)
			hello[i] = i % 2 ? 0x13 : 0x03;
		hello[SESSION_ID_AT] = id_len;
		suites[-2] = 0;
		suites[-1] = 2 * count;
		for (size_t i = 0; i < count; i++) {
			suites[2 * i] = i == chosen ? 0x13 : 0x03;
			suites[2 * i + 1] = i == chosen ? 0x03 : 0x13;
		}

		size_t len = random_below(256);

		assert_int_equal(tls_web_offers_chacha(span_of(hello, len)),
				 chosen < count && hello + len >= suites + 2 * chosen + 2);
	}
}

/* One end is held to TLS 1.2. Returns whether both finish their handshakes. */
static bool meet_in_1_2(enum tls_role server_role, enum tls_role client_role, bool old_server)
{
	const struct pki_request ca_request = { PKI_AUTHORITY, "CN=ca", {}, 0, INT32_MAX };
	const enum tls_role roles[2] = { server_role, client_role };
	struct buf wires[2] = { BUF_INIT(MIB), BUF_INIT(MIB) };
	int results[2] = { -EAGAIN, -EAGAIN };
	struct pki_pair ca, own;
	struct tls *ends[2];

	assert_int_equal(pki_issue(&ca_request, NULL, &ca, &err), 0);
	for (int i = 0; i < 2; i++) {
		const struct pki_request request = {
			i ? PKI_CLIENT : PKI_SERVER, "CN=end", { "end" }, 0, INT32_MAX
		};
		struct tls_config *config;

		assert_int_equal(pki_issue(&request, &ca, &own, &err), 0);

		const struct tls_files files = { span_text(ca.cert), span_text(own.cert),
						 span_text(own.key) };

		assert_int_equal(tls_config_new(roles[i], &files, &config, &err), 0);
		if (old_server == (i == 0))
			mbedtls_ssl_conf_max_tls_version(&config->ssl, MBEDTLS_SSL_VERSION_TLS1_2);
		assert_int_equal(tls_new(config, -1, i ? "end" : NULL, &ends[i], &err), 0);
		tls_config_free(config);
		tls_lend_buffers(ends[i], &wires[i], false, &wires[!i]);
	}
	for (int turn = 0; turn < 10; turn++)
		if (results[turn % 2] == -EAGAIN)
			results[turn % 2] = tls_handshake(ends[turn % 2], &err);
	for (int i = 0; i < 2; i++) {
		tls_free(ends[i]);
		buf_done(&wires[i]);
	}
	return results[0] == 0 && results[1] == 0;
}

static void only_the_web_roles_speak_1_2(void **state)
{
	(void)state;
	assert_true(meet_in_1_2(TLS_WEB_SERVER, TLS_WEB_CLIENT, true));
	assert_true(meet_in_1_2(TLS_WEB_SERVER, TLS_WEB_CLIENT, false));
	assert_false(meet_in_1_2(TLS_WEB_SERVER, TLS_CLIENT, true));
	assert_false(meet_in_1_2(TLS_WEB_SERVER, TLS_CLIENT_UNCHECKED, true));
	assert_false(meet_in_1_2(TLS_SERVER_OPEN, TLS_WEB_CLIENT, false));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_shipped_root_is_found_without_the_others),
		cmocka_unit_test(roots_that_are_cut_or_damaged_are_read_within_bounds),
		cmocka_unit_test(damaged_constraints_do_not_let_another_name_in),
		cmocka_unit_test(chacha_is_seen_only_among_the_suites),
		cmocka_unit_test(only_the_web_roles_speak_1_2),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
