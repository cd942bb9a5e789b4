/* Changes of the CAs, the certificate and the revocations, under the real gateway. */
#include <mbedtls/asn1write.h>
#include <mbedtls/oid.h>
#include <poll.h>
#include <stdio.h>

#include "lib/tls/pki_parse.h"
#include "tests/gateway/rig.h"

#define SHORT_MS 200
#define RUN "{'argv':['a']}"
#define REVOKED "{'code':'certificate_revoked'}"

static void assert_let_in(const struct pki_pair *identity)
{
	cleanup_client struct client c = { 0 };

	client_open(&c, identity);
	rig_ping(&c);
}

static void assert_alerted(struct client *c, const char *words)
{
	struct error err;
	char byte;

	assert_true(comes_within(c->fd, POLLIN, RIG_WAIT_MS));
	assert_int_equal(tls_read(c->tls, &byte, 1, &err), -EACCES);
	assert_contains(err.text, words);
}

static void assert_shut_out(const struct pki_pair *identity, const char *words)
{
	cleanup_client struct client c = { 0 };

	client_open(&c, identity);
	assert_alerted(&c, words);
}

static void start_run(struct client *c, const struct pki_pair *identity, const char *headers,
		      struct sandbox *s)
{
	client_open(c, identity);
	client_post(c, headers, RUN);
	broker_serve(s);
	sandbox_expect(s, "EXEC(a;) END");
}

static void a_client_that_comes_before_the_trust_waits_for_it(void **state)
{
	(void)state;
	rig_start_untrusting();

	cleanup_close int early = rig_connect();

	assert_int_equal(write(early, "nonsense", 8), 8);
	assert_false(comes_within(early, POLLIN, SHORT_MS));
	rig_send_trust();
	assert_true(comes_within(early, POLLIN, RIG_WAIT_MS));
	assert_let_in(NULL);
}

static void with_no_ca_everybody_gets_an_alert(void **state)
{
	(void)state;
	rig_start_untrusting();

	struct span ca = rig_trust.ca;

	rig_trust.ca = span_of(NULL, 0);
	rig_send_trust();
	assert_shut_out(NULL, "not signed");
	rig_trust.ca = ca;
	rig_send_trust();
	assert_let_in(NULL);
}

static void a_trust_that_cannot_be_used_shuts_everybody_out_until_the_next(void **state)
{
	cleanup_client struct client c = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	rig_ping(&c);

	struct span ca = rig_trust.ca;

	rig_trust.ca = span_text("nonsense");
	rig_send_trust();
	client_expect_end(&c);

	cleanup_close int late = rig_connect();

	assert_true(comes_within(late, POLLRDHUP, RIG_WAIT_MS));
	rig_trust.ca = ca;
	rig_send_trust();
	assert_let_in(NULL);
}

static void rotation_disturbs_only_those_whose_ca_has_gone(void **state)
{
	cleanup_client struct client old = { 0 }, young = { 0 };
	cleanup_sandbox struct sandbox first = { 0 }, second = { 0 };
	char both[2 * PKI_PEM_SIZE];
	struct error err;
	struct peer node;

	(void)state;
	rig_start();

	struct pki_pair ca = rig_issue_by(NULL, PKI_AUTHORITY, "CN=next");
	struct pki_pair user = rig_issue_by(&ca, PKI_CLIENT, "CN=young");

	start_run(&old, NULL, "", &first);
	assert_shut_out(&user, "not signed");
	sprintf(both, "%.*s%s", (int)rig_trust.ca.len, rig_trust.ca.data, ca.cert);
	rig_trust.ca = span_text(both);
	rig_node = rig_issue_by(NULL, PKI_SERVER, "CN=renewed");
	rig_send_trust();
	start_run(&young, &user, "", &second);
	assert_int_equal(tls_peer(young.tls, &node, &err), 0);
	assert_string_equal(node.name, "renewed");
	sandbox_finish(&first, "alive");
	client_expect(&old, 200, "{'stdout':'alive'}");
	rig_ping(&old);

	rig_trust.ca = span_text(ca.cert);
	rig_send_trust();
	client_expect_end(&old);
	assert_shut_out(NULL, "not signed");
	sandbox_finish(&second, "alive");
	client_expect(&young, 200, "{'stdout':'alive'}");
}

static void revocation_ends_all_that_its_holder_has_open_and_nothing_else(void **state)
{
	cleanup_client struct client idle = { 0 }, running = { 0 }, streaming = { 0 };
	cleanup_client struct client queued = { 0 }, greeting = { 0 }, innocent = { 0 };
	cleanup_sandbox struct sandbox whole = { 0 }, lines = { 0 }, spared = { 0 };

	(void)state;
	rig_start();

	struct pki_pair lost = rig_issue("O=dev,OU=operator,CN=me", 0);

	client_open(&idle, &lost);
	rig_ping(&idle);
	start_run(&running, &lost, "", &whole);
	start_run(&innocent, NULL, "", &spared);
	start_run(&streaming, &lost, "Accept: application/x-ndjson\r\n", &lines);
	client_expect_line(&streaming, "{'type':'start'}");
	client_greet(&greeting, &lost);
	client_open(&queued, &lost);
	client_post(&queued, "", RUN);

	uint64_t id = broker_expect(BROKER_ASK_RUN)->id;

	rig_revoke(&lost);
	sandbox_expect_release(&whole);
	sandbox_expect_release(&lines);
	assert_int_equal(broker_expect(BROKER_CANCEL)->id, id);
	client_expect_end(&idle);
	client_expect(&running, 401, REVOKED);
	client_expect_end(&running);
	client_expect(&queued, 401, REVOKED);
	client_expect_line(&streaming, REVOKED);
	client_finish_handshake(&greeting);
	assert_alerted(&greeting, "revoked");
	assert_shut_out(&lost, "revoked");
	sandbox_finish(&spared, "alive");
	client_expect(&innocent, 200, "{'stdout':'alive'}");
}

static void a_revoked_intermediate_ends_the_runs_below_it(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();

	struct pki_pair root = rig_issue_by(NULL, PKI_AUTHORITY, "CN=root");
	struct pki_pair middle = rig_issue_by(&root, PKI_AUTHORITY, "CN=middle");
	struct pki_pair user = rig_issue_by(&middle, PKI_CLIENT, "CN=a");

	strcpy(strchr(user.cert, '\0'), middle.cert);
	rig_trust.ca = span_text(root.cert);
	rig_send_trust();
	start_run(&c, &user, "", &s);
	rig_revoke(&middle);
	sandbox_expect_release(&s);
	client_expect(&c, 401, REVOKED);
}

static void a_handshake_is_judged_by_the_trust_at_its_end(void **state)
{
	cleanup_client struct client kept = { 0 }, dropped = { 0 };

	(void)state;
	rig_start();
	client_greet(&kept, NULL);
	client_greet(&dropped, NULL);
	rig_send_trust();
	client_finish_handshake(&kept);
	rig_ping(&kept);
	rig_trust.ca = span_of(NULL, 0);
	rig_send_trust();
	client_finish_handshake(&dropped);
	client_send(&dropped, "GET /v1/node HTTP/1.1\r\n\r\n");
	client_expect_end(&dropped);
	assert_false(broker_has_news(0));
}

static void a_revoked_client_that_reads_slowly_keeps_nothing(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };
	cleanup_buf struct buf body = TEST_BUF;
	struct error err;
	size_t got = 0;
	ssize_t n;

	(void)state;
	rig_start();

	struct pki_pair lost = rig_issue("O=dev,OU=operator,CN=me", 0);

	client_open(&c, &lost);
	client_send(&c, "GET /v1/node/support HTTP/1.1\r\n\r\n");
	broker_admit(&s);
	put_text(&body, "{}");
	put_repeated(&body, "        ", (ADMIN_REPLY_MAX - 2) / 8);
	server_reply(&s, ADMIN_DONE, buf_span(&body));
	assert_true(comes_within(c.fd, POLLIN, RIG_WAIT_MS));
	rig_revoke(&lost);
	while ((n = tls_read(c.tls, body.data, body.len, &err)) > 0 || n == -EAGAIN) {
		got += MAX(n, 0);
		assert_true(n > 0 || comes_within(c.fd, POLLIN, RIG_WAIT_MS));
	}
	assert_in_range(got, 1, body.len - 1);
}

static void an_operator_whose_own_change_shuts_it_out_still_gets_the_reply(void **state)
{
	cleanup_client struct client c = { 0 };
	cleanup_sandbox struct sandbox s = { 0 };

	(void)state;
	rig_start();
	client_open(&c, NULL);
	client_send(&c, "PUT /v1/node/config HTTP/1.1\r\n\r\nGET /v1/node HTTP/1.1\r\n\r\n");
	broker_admit(&s);
	server_read(&s);
	rig_trust.ca = span_of(NULL, 0);
	rig_send_trust();
	server_reply(&s, ADMIN_DONE, span_text("{\"id\":1}"));
	client_expect(&c, 200, "{'id':1}");
	client_expect_end(&c);
	assert_false(broker_has_news(0));
}

/* mbedtls makes no name this long from text, so it is put in a draft that the CA then signs anew. */
static struct pki_pair with_long_name(const struct pki_pair *ca, const char *oid, size_t len)
{
	const struct pki_request request = { PKI_CLIENT, .not_before = time(NULL) - 3600,
					     .not_after = time(NULL) + 3600 };
	cleanup_key mbedtls_pk_context key = {};
	cleanup_buf struct buf name = TEST_BUF, cert = TEST_BUF;
	struct pki_pair pair = { .cert = "" };
	mbedtls_x509write_cert draft;
	struct error err;

	put_repeated(&name, "a", len);
	assert_int_equal(pki_key_new(pair.key, &err), 0);
	assert_int_equal(pki_parse_private_key(span_text(pair.key), &key, &err), 0);
	mbedtls_x509write_crt_init(&draft);
	mbedtls_x509write_crt_set_md_alg(&draft, MBEDTLS_MD_SHA256);
	mbedtls_x509write_crt_set_subject_key(&draft, &key);
	mbedtls_x509write_crt_set_issuer_key(&draft, &key);
	mbedtls_x509write_crt_set_issuer_name(&draft, "CN=draft");
	mbedtls_x509write_crt_set_serial_raw(&draft, (uint8_t[]){ 1 }, 1);
	mbedtls_x509write_crt_set_validity(&draft, "20200101000000", "20200102000000");
	mbedtls_asn1_store_named_data(&draft.MBEDTLS_PRIVATE(subject), oid, strlen(oid), name.data,
				      len)
		->val.tag = MBEDTLS_ASN1_UTF8_STRING;
	assert_int_equal(mbedtls_x509write_crt_pem(&draft, (uint8_t *)pair.cert, sizeof(pair.cert),
						   pki_random, NULL),
			 0);
	mbedtls_x509write_crt_free(&draft);
	assert_int_equal(pki_sign(&request, span_text(pair.cert), span_text(ca->cert),
				  span_text(ca->key), &cert, &err),
			 0);
	snprintf(pair.cert, sizeof(pair.cert), "%.*s", (int)cert.len, cert.data);
	return pair;
}

static void each_name_in_a_subject_is_bounded(void **state)
{
	static const char *const attributes[][2] = {
		{ "CN", MBEDTLS_OID_AT_CN },
		{ "O", MBEDTLS_OID_AT_ORGANIZATION },
		{ "OU", MBEDTLS_OID_AT_ORG_UNIT },
	};
	struct pki_pair ca = rig_issue_by(NULL, PKI_AUTHORITY, "CN=other");
	char words[128];

	(void)state;
	rig_start_untrusting();
	rig_trust.ca = span_text(ca.cert);
	rig_send_trust();
	for (size_t i = 0; i < ARRAY_LEN(attributes); i++) {
		struct pki_pair at = with_long_name(&ca, attributes[i][1], 256);
		struct pki_pair past = with_long_name(&ca, attributes[i][1], 257);
		cleanup_client struct client c = { 0 };

		assert_let_in(&at);
		client_open(&c, &past);
		client_send(&c, "GET /v1/node HTTP/1.1\r\n\r\n");
		snprintf(words, sizeof(words), "%s is over 256 bytes", attributes[i][0]);

		const json_t *problem = client_expect(&c, 403, "{'code':'forbidden'}");

		assert_contains(json_string_value(json_object_get(problem, "message")), words);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_client_that_comes_before_the_trust_waits_for_it),
		rig_test(with_no_ca_everybody_gets_an_alert),
		rig_test(a_trust_that_cannot_be_used_shuts_everybody_out_until_the_next),
		rig_test(rotation_disturbs_only_those_whose_ca_has_gone),
		rig_test(revocation_ends_all_that_its_holder_has_open_and_nothing_else),
		rig_test(a_revoked_intermediate_ends_the_runs_below_it),
		rig_test(a_handshake_is_judged_by_the_trust_at_its_end),
		rig_test(a_revoked_client_that_reads_slowly_keeps_nothing),
		rig_test(an_operator_whose_own_change_shuts_it_out_still_gets_the_reply),
		rig_test(each_name_in_a_subject_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
