/* Veils against openssl's own server and client, on Unix sockets, and against each other. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "lib/tls/pki.h"
#include "supervisor/egress/leaves.h"
#include "supervisor/egress/veil.h"
#include "tests/support/outside_ca.h"

#define DAY_S (24L * 60 * 60)
#define DEADLINE_MS 30000
#define RSA "-newkey rsa:2048"
#define P384 "-newkey ec -pkeyopt ec_paramgen_curve:P-384"
#define LEAF(names) "-addext basicConstraints=CA:false -addext subjectAltName=" names " "
#define SITE LEAF("DNS:site.test")
#define LABEL "a123456789b123456789c123456789d123456789e123456789f123456789g12"
#define LONGEST_NAME                  \
	LABEL "." LABEL "." LABEL "." \
	      "h123456789i123456789j123456789k123456789l123456789m123_56789n"

static const struct sockaddr_un address = { AF_UNIX, "socket" };
static struct pki_pair node_ca, issuer;
static struct egress_order order;
static struct error err;

static struct end {
	struct veil *veil;
	struct side wire, plain;
} near, far;

static void end_reset(struct end *e)
{
	veil_free(e->veil);
	side_done(&e->wire);
	side_done(&e->plain);
	*e = (struct end){ .wire = SIDE_INIT, .plain = SIDE_INIT };
}

static int advance(struct end *e)
{
	return veil_advance(e->veil, &e->wire, &e->plain, &err);
}

static void issue_issuer(time_t from, time_t to)
{
	const struct pki_request request = { PKI_LAST_AUTHORITY, "CN=issuer", {}, from, to };

	assert_int_equal(pki_issue(&request, &node_ca, &issuer, &err), 0);
	order.issuer_cert = span_text(issuer.cert);
	order.issuer_key = span_text(issuer.key);
}

/* "root" and "rsa-root" stand for the public CAs. */
static int set_up(void **state)
{
	const struct pki_request request = { PKI_AUTHORITY, "CN=node", {}, 0, 253402300799 };

	assert_int_equal(temp_dir_enter(state), 0);
	outside_issue("root", NULL, P384);
	outside_issue("rsa-root", NULL, RSA);
	outside_issue("private", NULL, "");
	outside_issue("site", "root", SITE);
	shell("for r in rsa-root root; do openssl x509 -in $r.pem -outform der; done >roots.der");
	assert_int_equal(veils_init(open("roots.der", O_RDONLY | O_CLOEXEC), &err), 0);
	assert_int_equal(pki_issue(&request, NULL, &node_ca, &err), 0);
	write_file("node.pem", node_ca.cert);
	issue_issuer(time(NULL) - DAY_S, time(NULL) + 7 * DAY_S);
	signal(SIGPIPE, SIG_IGN);
	return 0;
}

static pid_t start(const char *program, const char *options)
{
	char command[1024];
	pid_t pid;

	snprintf(command, sizeof(command), "exec openssl %s -unix socket %s >peer.log 2>&1",
		 program, options);
	if ((pid = fork()) == 0)
		_exit(execl("/bin/sh", "sh", "-c", command, NULL));
	return pid;
}

/* Sends a line, and runs the veil until a line has come back, the end, or a failure. */
static int converse(int fd)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	int r;

	buf_put(&near.plain.out, "ping\n", 5);
	for (;;) {
		r = advance(&near);
		buf_flush(&near.wire.out, fd);
		if (r < 0 || near.plain.in.len >= 5 || near.plain.in_ended)
			return MIN(r, 0);
		assert_int_equal(poll(&readable, 1, DEADLINE_MS), 1);
		near.wire.in_ended = buf_read(&near.wire.in, fd, SIDE_BACKLOG_BYTES) <= 0;
	}
}

/* Calls an openssl server that has NAME.pem. ca is a file, or NULL. */
static int call_with(const char *ca, bool only_ca, const char *host, const char *name,
		     const char *more)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	uint64_t deadline_ms = monotonic_ms() + DEADLINE_MS;
	char options[512];

	unlink(address.sun_path);
	snprintf(options, sizeof(options), "-rev -naccept 1 -cert %s.pem -key %s.key %s", name,
		 name, more);

	pid_t server = start("s_server", options);

	while (connect(fd, &address, sizeof(address)) < 0) {
		if (monotonic_ms() > deadline_ms || waitpid(server, NULL, WNOHANG) != 0)
			fail_msg("no server: %s", text_of("peer.log"));
		usleep(2000);
	}
	end_reset(&near);
	assert_int_equal(veil_for_server(span_text(ca ? text_of(ca) : ""), only_ca, host,
					 &near.veil, &err),
			 0);

	int r = converse(fd);

	close(fd);
	waitpid(server, NULL, 0);
	if (r == 0)
		assert_true(span_equal(buf_span(&near.plain.in), span_text("gnip\n")));
	else
		assert_int_equal(near.plain.in.len, 0);
	return r;
}

static int call(const char *host, const char *name, const char *more)
{
	return call_with(NULL, false, host, name, more);
}

#define assert_works(result)                      \
	do {                                      \
		if ((result) != 0)                \
			fail_msg("%s", err.text); \
	} while (0)

#define assert_refused(result, words)                \
	do {                                         \
		assert_int_equal(result, -EACCES);   \
		assert_contains(err.text, words);    \
		assert_false(veil_is_up(near.veil)); \
	} while (0)

static void servers_of_both_versions_and_all_usual_keys_are_reached(void **state)
{
	static const char *const names[] = { "site", "rsa", "p384" };
	static const char *const options[] = {
		"-tls1_3 -num_tickets 4",
		"-tls1_3 -groups P-384 -ciphersuites TLS_AES_256_GCM_SHA384",
		"-tls1_3 -verify 1 -max_send_frag 512",
		"-tls1_2 -alpn h2,http/1.1",
		"-tls1_2 -verify 1 -cipher ECDHE+CHACHA20",
		"-tls1_2 -cipher ECDHE+AES256 -sigalgs RSA+SHA256:ECDSA+SHA384",
	};

	(void)state;
	outside_issue("rsa", "rsa-root", SITE RSA);
	outside_issue("p384", "rsa-root", SITE P384 " -sha512 -sigopt rsa_padding_mode:pss");
	for (size_t n = 0; n < ARRAY_LEN(names); n++)
		for (size_t o = 0; o < ARRAY_LEN(options); o++)
			if (call("site.test", names[n], options[o]) != 0)
				fail_msg("%s %s: %s", names[n], options[o], err.text);
}

static void old_versions_and_suites_are_not_spoken(void **state)
{
	static const char *const options[] = {
		"-tls1_1 -cipher ALL:@SECLEVEL=0",
		"-tls1_2 -cipher ECDHE-RSA-AES128-SHA256",
		"-tls1_2 -cipher AES128-GCM-SHA256",
	};

	(void)state;
	outside_issue("rsa", "rsa-root", SITE RSA);
	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		assert_int_equal(call("site.test", "rsa", options[i]), -EPROTO);
		assert_contains(err.text, "versions or algorithms");
	}
	assert_int_equal(call("site.test", "site", "-alpn h2"), -EPROTO);
	assert_contains(err.text, "HTTP/1.1");
	assert_int_equal(call("site.test", "site", "-Verify 1"), -EACCES);
	assert_contains(err.text, "none that it can use was sent");
}

static void a_server_must_bear_its_name_or_address(void **state)
{
	static const char *const good[] = { "a.wild.test", "192.0.2.1", "2001:db8::1" };
	static const char *const bad[] = { "wild.test", "a.b.wild.test", "many",
					   "192.0.2.2", "192.0.2.3",	 "2001:db8::2" };

	(void)state;
	outside_issue("many", "root",
		      LEAF("'DNS:*.WILD.test,IP:192.0.2.1,IP:2001:db8::1,DNS:192.0.2.3'"));
	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		assert_works(call(good[i], "many", ""));
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_refused(call(bad[i], "many", i % 2 ? "-tls1_2" : ""), "another name");
}

static void only_a_name_is_sent_as_the_server_name(void **state)
{
	const char *picky =
		"-servername site.test -servername_fatal -cert2 site.pem -key2 site.key";

	(void)state;
	outside_issue("other", "root", LEAF("DNS:other.test,IP:192.0.2.1"));
	assert_works(call("site.test", "other", picky));
	assert_works(call("192.0.2.1", "other", picky));
	assert_int_equal(call("other.test", "other", picky), -EPROTO);
}

static void further_cas_join_or_replace_the_public_ones(void **state)
{
	(void)state;
	outside_issue("inside", "private", SITE);
	assert_refused(call("site.test", "inside", ""), "but by \"CN=private\"; an operator can");
	shell("{ printf '\\357\\273\\277# ours\\n\\n'; cat node.pem private.pem; } | sed 's/$/\\r/' >cas");
	assert_works(call_with("cas", false, "site.test", "inside", ""));
	assert_works(call_with("cas", false, "site.test", "site", ""));
	assert_works(call_with("cas", true, "site.test", "inside", ""));
	assert_refused(call_with("cas", true, "site.test", "site", ""), "CN=root");
	assert_refused(call_with(NULL, true, "site.test", "site", ""), "CN=root");
	assert_refused(call("site.test", "inside", ""), "not signed");

	outside_issue("own", NULL, SITE);
	assert_works(call_with("own.pem", true, "site.test", "own", ""));
	assert_refused(call_with("own.pem", true, "else.test", "own", ""), "another name");
	assert_refused(call("site.test", "own", ""), "not signed");

	end_reset(&near);
	assert_int_equal(veil_for_server(span_text("junk"), false, "a.test", &near.veil, &err),
			 -EINVAL);
	assert_contains(err.text, "the CA certificate");
}

static void a_chain_may_come_in_any_order_with_spare_links(void **state)
{
	static const char *const chains[] = {
		"low high",
		"high low",
		"root high low",
		"private low low high root",
		"low high root-by-private",
		"high-by-private high low",
	};

	(void)state;
	outside_issue("high", "root", "");
	outside_issue("low", "high", "");
	outside_issue("deep", "low", SITE);
	shell("for c in root high; do openssl req -x509 -key $c.key -subj /CN=$c -CA private.pem "
	      "-CAkey private.key -out $c-by-private.pem; done");
	for (size_t i = 0; i < ARRAY_LEN(chains); i++) {
		shell("for c in %s; do cat $c.pem; done >chain", chains[i]);
		if (call("site.test", "deep",
			 i % 2 ? "-cert_chain chain" : "-cert_chain chain -tls1_2"))
			fail_msg("%s: %s", chains[i], err.text);
	}
	assert_refused(call("site.test", "deep", "-cert_chain low.pem"), "CN=high");
	shell("cat low.pem high-by-private.pem private.pem >chain");
	assert_refused(call("site.test", "deep", "-cert_chain chain"), "CN=private");
}

static void a_chain_is_refused_for_any_unfit_link(void **state)
{
	static const struct {
		const char *ca, *leaf, *words;
	} cases[] = {
		{ "", "-addext extendedKeyUsage=serverAuth", NULL },
		{ "", "-addext extendedKeyUsage=clientAuth", "server's certificate is not meant" },
		{ "", "-addext keyUsage=keyAgreement", "not meant for this use" },
		{ "", "-sha1", "too weak" },
		{ "", "-newkey rsa:1024", "too weak" },
		{ "-addext extendedKeyUsage=emailProtection", "",
		  "chain is not meant for servers" },
		{ "-addext 'nameConstraints=permitted;DNS:a.test,permitted;DNS:SITE.test'", "",
		  NULL },
		{ "-addext 'nameConstraints=permitted;DNS:.test,excluded;DNS:e.test'", "", NULL },
		{ "-addext 'nameConstraints=permitted;email:a.test'", "", NULL },
		{ "-addext 'nameConstraints=permitted;DNS:ite.test'", "", "only for other names" },
		{ "-addext 'nameConstraints=permitted;DNS:.site.test'", "",
		  "only for other names" },
		{ "-addext 'nameConstraints=excluded;DNS:test'", "", "only for other names" },
		{ "-addext 'nameConstraints=critical,permitted;DNS:test'", "", "cannot be read" },
		{ "-addext basicConstraints=CA:false", "", "not signed" },
		{ "-addext keyUsage=digitalSignature", "", "not signed" },
	};
	char options[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		snprintf(options, sizeof(options), SITE "%s", cases[i].leaf);
		outside_issue("link", "root", cases[i].ca);
		outside_issue("end", "link", options);

		int r = call("site.test", "end", "-cert_chain link.pem -cipher ALL:@SECLEVEL=0");

		if (cases[i].words)
			assert_refused(r, cases[i].words);
		else
			assert_works(r);
	}
	outside_issue("link", "root",
		      "-addext 'nameConstraints=permitted;IP:192.0.2.0/255.255.255.128'");
	outside_issue("end", "link", LEAF("IP:192.0.2.127,IP:192.0.2.128,IP:::1"));
	assert_works(call("192.0.2.127", "end", "-cert_chain link.pem"));
	assert_refused(call("192.0.2.128", "end", "-cert_chain link.pem"), "only for other");
	assert_refused(call("::1", "end", "-cert_chain link.pem"), "only for other");
	/* A root's name without its key. */
	shell("openssl req -x509 -subj /CN=root -out fake.pem -keyout fake.key " OPENSSL_NEW_KEY);
	outside_issue("end", "fake", SITE);
	assert_refused(call("site.test", "end", "-cert_chain fake.pem"), "not signed");
}

static void a_refusal_gives_the_date_that_does_not_fit(void **state)
{
	const char *sign =
		"openssl ca -batch -notext -config dates.conf -in request -out dated.pem "
		"-cert root.pem -keyfile root.key";

	(void)state;
	write_file("dates.conf", "[ca]\ndefault_ca=c\n[c]\ndatabase=dates\nrand_serial=yes\n"
				 "new_certs_dir=.\ndefault_md=sha256\npolicy=p\nunique_subject=no\n"
				 "copy_extensions=copy\n[p]\ncommonName=optional\n");
	shell("touch dates; openssl req -subj /CN=x -out request -keyout dated.key " SITE
		      OPENSSL_NEW_KEY);
	shell("%s -startdate 20200101000000Z -enddate 20210203040500Z", sign);
	assert_refused(
		call("site.test", "dated", ""),
		"TLS with site.test: the server's certificate expired on 2021-02-03 04:05 UTC");
	shell("%s -startdate 22000101000000Z -enddate 22010101000000Z", sign);
	assert_refused(call("site.test", "dated", ""), "not valid before 2200-01-01");
	shell("%s -startdate 20200101000000Z -enddate 22010101000000Z", sign);
	assert_works(call("site.test", "dated", ""));
}

/* Is called by a strict openssl client, whose report is then in peer.log. */
static int answer(const char *host, const char *more)
{
	cleanup_close int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct pollfd called = { .fd = listener, .events = POLLIN };
	char options[768];

	unlink(address.sun_path);
	assert_int_equal(bind(listener, &address, sizeof(address)) ?: listen(listener, 1), 0);
	write_file("line", "pong\n");
	snprintf(
		options, sizeof(options),
		"-ign_eof -verify_return_error -x509_strict -auth_level 2 -purpose sslserver %s <line",
		more);

	pid_t client = start("s_client", options);

	assert_int_equal(poll(&called, 1, DEADLINE_MS), 1);

	int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	end_reset(&near);
	assert_int_equal(veil_for_guest(&order, host, &near.veil, &err), 0);

	int r = converse(fd);

	close(fd);
	waitpid(client, NULL, 0);
	if (r == 0)
		assert_true(span_equal(buf_span(&near.plain.in), span_text("pong\n")));
	return r;
}

#define TRUSTING "-CAfile node.pem "

static void a_strict_client_takes_a_leaf(void **state)
{
	char options[128];

	(void)state;
	assert_works(answer("a.test", TRUSTING "-verify_hostname a.test -alpn h2,http/1.1"));
	assert_contains(text_of("peer.log"), "ALPN protocol: http/1.1");
	assert_contains(text_of("peer.log"), "TLSv1.3");
	assert_works(answer("a.test", TRUSTING "-verify_hostname a.test -tls1_2"));
	assert_works(answer("a.test", TRUSTING "-groups X448:P-256"));
	assert_works(answer(LONGEST_NAME, TRUSTING "-verify_hostname " LONGEST_NAME));
	assert_works(answer("192.0.2.1", TRUSTING "-verify_ip 192.0.2.1"));
	assert_works(answer("2001:db8::1", TRUSTING "-verify_ip 2001:db8::1"));
	for (int sign = -1; sign <= 1; sign += 2) {
		snprintf(options, sizeof(options), TRUSTING "-attime %ld",
			 time(NULL) + sign * (DAY_S - 600));
		assert_works(answer("a.test", options));
	}
	assert_int_equal(answer("a.test", TRUSTING "-verify_hostname b.test"), -EACCES);
	assert_int_equal(answer("a.test", "-CAfile root.pem"), -EACCES);
	assert_contains(err.text, "the program in the sandbox: the peer refused our certificate");
	assert_int_equal(answer("a.test", TRUSTING "-alpn h2"), -EPROTO);
	assert_contains(err.text, "HTTP/1.1");
}

static struct tls_config *leaf_at(const char *host, time_t now)
{
	struct tls_config *config;

	assert_works(leaves_get(&order, host, now, &config, &err));
	return config;
}

static void where_aes_is_slow_a_client_gets_chacha_if_it_has_it(void **state)
{
	(void)state;
	tls_config_prefer_chacha(leaf_at("b.test", time(NULL)), false);
	assert_works(answer("b.test", TRUSTING));
	assert_contains(text_of("peer.log"), "Cipher is TLS_AES_");
	tls_config_prefer_chacha(leaf_at("b.test", time(NULL)), true);
	assert_works(answer("b.test", TRUSTING "-groups X448:P-256"));
	assert_contains(text_of("peer.log"), "Cipher is TLS_CHACHA20");
	assert_works(answer("b.test", TRUSTING "-ciphersuites TLS_AES_128_GCM_SHA256"));
	assert_works(answer("b.test", TRUSTING "-tls1_2"));
	assert_contains(text_of("peer.log"), "Cipher is ECDHE-ECDSA-CHACHA20");
}

/* A session holds on to its configuration, so that a new one cannot get the same address. */
static bool is_made_anew(const char *host, time_t first, void (*between)(void), time_t second)
{
	struct tls_config *before = leaf_at(host, first);
	struct tls *holder;

	assert_int_equal(tls_new(before, -1, NULL, &holder, &err), 0);
	if (between)
		between();

	bool anew = leaf_at(host, second) != before;

	tls_free(holder);
	return anew;
}

static void ask_for_many(void)
{
	char host[32];

	for (int i = 0; i < 32; i++) {
		snprintf(host, sizeof(host), "%d.test", i);
		leaf_at(host, time(NULL));
	}
}

static void renew_the_issuer(void)
{
	issue_issuer(time(NULL) - DAY_S, time(NULL) + 7 * DAY_S);
}

static void a_leaf_is_kept_for_a_day_under_one_issuer(void **state)
{
	static const struct egress_order without;
	time_t now = time(NULL);
	struct veil *none;

	(void)state;
	assert_false(is_made_anew("c.test", now, NULL, now + DAY_S - 1));
	assert_true(is_made_anew("c.test", now, NULL, now + DAY_S));
	assert_true(is_made_anew("d.test", now, NULL, now - 1));
	assert_true(is_made_anew("e.test", now, ask_for_many, now));
	assert_true(is_made_anew("e.test", now, renew_the_issuer, now));
	assert_works(answer("e.test", TRUSTING));
	assert_int_equal(veil_for_guest(&without, "e.test", &none, &err), -ENOKEY);
}

static void meet(void)
{
	end_reset(&near);
	end_reset(&far);
	assert_works(veil_for_guest(&order, "f.test", &near.veil, &err));
	assert_works(veil_for_server(span_text(node_ca.cert), true, "f.test", &far.veil, &err));
}

/* Moves a piece of any size, within side.h's rules. */
static void carry(struct side *from, struct side *to)
{
	size_t len = random_below(random_below(2) ? 40 : SIDE_BACKLOG_BYTES);

	len = to->in.len < SIDE_BACKLOG_BYTES ? MIN(len, from->out.len) : 0;
	assert_int_equal(buf_put(&to->in, from->out.data, len), 0);
	buf_drop(&from->out, len);
	to->in_ended = from->out_ended && from->out.len == 0;
}

static void settle(void)
{
	do {
		carry(&near.wire, &far.wire);
		carry(&far.wire, &near.wire);
		assert_true(advance(&near) >= 0 && advance(&far) >= 0);
	} while (near.wire.out.len > 0 || far.wire.out.len > 0);
}

static void bytes_pass_unchanged_within_the_backlog_after_a_half_close(void **state)
{
	static uint8_t data[2 * MIB];
	size_t sent = 0, received = 0;

	(void)state;
	random_fill(data, sizeof(data));
	meet();
	near.plain.out_ended = true;
	while (!near.plain.in_ended || near.plain.in.len > 0) {
		size_t len = random_below(SIDE_BACKLOG_BYTES);

		len = far.plain.out.len < SIDE_BACKLOG_BYTES ? MIN(len, sizeof(data) - sent) : 0;
		assert_int_equal(buf_put(&far.plain.out, data + sent, len), 0);
		sent += len;
		far.plain.out_ended = sent == sizeof(data);
		assert_true(advance(&near) >= 0 && advance(&far) >= 0);
		assert_true(advance(&near) == 0 && advance(&far) == 0);
		assert_true(MAX(far.wire.out.len, near.plain.in.len) <= 2 * SIDE_BACKLOG_BYTES);
		carry(&near.wire, &far.wire);
		carry(&far.wire, &near.wire);
		if (random_below(20) == 0 && near.plain.in.len > 0) {
			assert_memory_equal(near.plain.in.data, data + received, near.plain.in.len);
			received += near.plain.in.len;
			buf_drop(&near.plain.in, near.plain.in.len);
		}
	}
	assert_int_equal(received, sizeof(data));
	assert_true(far.plain.in_ended && far.plain.in.len == 0);
	assert_false(veil_was_cut(near.veil) || veil_was_cut(far.veil));
}

static void a_wire_that_is_cut_or_changed_is_noticed(void **state)
{
	(void)state;
	meet();
	near.wire.in_ended = true;
	assert_int_equal(advance(&near), -ECONNRESET);
	for (int changed = 0; changed < 2; changed++) {
		meet();
		settle();
		buf_put(&far.plain.out, "text", 4);
		assert_int_equal(advance(&far), 1);
		far.wire.out.data[far.wire.out.len - 1] ^= 1;
		buf_put(&near.wire.in, far.wire.out.data, far.wire.out.len - !changed);
		near.wire.in_ended = true;
		assert_int_equal(advance(&near), changed ? -EPROTO : 1);
		assert_int_equal(near.plain.in.len, 0);
		assert_true(veil_was_cut(near.veil) == !changed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(servers_of_both_versions_and_all_usual_keys_are_reached),
		cmocka_unit_test(old_versions_and_suites_are_not_spoken),
		cmocka_unit_test(a_server_must_bear_its_name_or_address),
		cmocka_unit_test(only_a_name_is_sent_as_the_server_name),
		cmocka_unit_test(further_cas_join_or_replace_the_public_ones),
		cmocka_unit_test(a_chain_may_come_in_any_order_with_spare_links),
		cmocka_unit_test(a_chain_is_refused_for_any_unfit_link),
		cmocka_unit_test(a_refusal_gives_the_date_that_does_not_fit),
		cmocka_unit_test(a_strict_client_takes_a_leaf),
		cmocka_unit_test(where_aes_is_slow_a_client_gets_chacha_if_it_has_it),
		cmocka_unit_test(a_leaf_is_kept_for_a_day_under_one_issuer),
		cmocka_unit_test(bytes_pass_unchanged_within_the_backlog_after_a_half_close),
		cmocka_unit_test(a_wire_that_is_cut_or_changed_is_noticed),
	};

	return cmocka_run_group_tests(tests, set_up, temp_dir_leave);
}
