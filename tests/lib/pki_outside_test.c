/* lib/tls/pki.h with what openssl makes, and openssl with what it makes. */
#include "tests/support/outside_ca.h"

#include "lib/text/hex.h"
#include "lib/tls/pki.h"

#define LEAF "-addext basicConstraints=CA:false "

static struct error err;

/* It lasts for a few more calls. */
static struct span file(const char *path)
{
	static char texts[6][32 * KIB];
	static size_t calls;
	char *text = texts[calls++ % ARRAY_LEN(texts)];

	snprintf(text, sizeof(texts[0]), "%s", text_of(path));
	return span_text(text);
}

static struct pki_info info_of(const char *path)
{
	struct pki_info info;

	if (pki_read(file(path), 0, &info, &err) < 0)
		fail_msg("%s", err.text);
	return info;
}

static int sign(const char *subject, const char *holder)
{
	struct pki_request request = {
		PKI_SERVER, subject, { "node.example" }, time(NULL) - 60, time(NULL) + 3600
	};
	cleanup_buf struct buf out = BUF_INIT(MIB);
	int r = pki_sign(&request, file(holder), file("ca.pem"), file("ca.key"), &out, &err);

	return r ?: file_write(AT_FDCWD, "made.pem", buf_span(&out), 0644);
}

static void certificate_is_described_as_openssl_describes_it(void **state)
{
	(void)state;
	outside_issue("ca", NULL, "");
	outside_issue(
		"ann", "ca",
		LEAF "-utf8 -subj '/O=Müller, Inc/OU=client/CN=ann' -set_serial 0x80ff "
		     "-addext extendedKeyUsage=clientAuth -addext subjectAltName=IP:::1,"
		     "email:a@b.example,IP:10.0.0.1$(seq -f ,DNS:%0200g.example 40 | tr -d '\\n')");
	shell("openssl pkey -in ann.key -pubout -outform der | sha256sum >sum");

	struct pki_info ann = info_of("ann.pem"), ca = info_of("ca.pem");

	assert_string_equal(ann.peer.tenant, "Müller, Inc");
	assert_string_equal(ann.peer.role, "client");
	assert_string_equal(ann.peer.name, "ann");
	assert_string_equal(ann.peer.serial, "80ff");
	assert_string_equal(ann.peer.issuer, ca.subject_hash);
	assert_memory_equal(ann.fingerprint + strlen("SHA256:"), text_of("sum"), 64);
	assert_int_equal(ann.host_count, 42);
	assert_string_equal(ann.hosts[0], "::1");
	assert_string_equal(ann.hosts[1], "10.0.0.1");
	assert_in_range(ann.not_after - ann.not_before, 30 * 86400, 30 * 86400 + 60);
	assert_true(ca.is_ca && !ann.is_ca && ann.for_client && !ann.for_server);
	assert_int_equal(pki_read(file("ann.pem"), 1, &ann, &err), -ENOENT);
}

static void outside_ca_signs_what_openssl_verifies(void **state)
{
	(void)state;
	outside_issue(
		"ca", NULL,
		"-newkey rsa:2048 -utf8 -addext subjectKeyIdentifier=0102030405 "
		"-addext keyUsage=keyCertSign -addext authorityKeyIdentifier=none "
		"-subj '/DC=example/DC=corp/C=DE/OU=a/OU=b/O=Müller, Inc/emailAddress=a@b.example'");
	shell("openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-384 -noenc -keyout node.key "
	      "-subj /CN=ignored -out node.csr");
	assert_int_equal(sign("O=a\\2Cb,CN=node", "node.csr"), 0);
	shell("openssl verify -purpose sslserver -verify_hostname node.example -CAfile ca.pem "
	      "made.pem; cp made.pem old.pem");

	struct pki_info old = info_of("old.pem");
	char fingerprint[FINGERPRINT_SIZE];

	assert_string_equal(old.peer.issuer, info_of("ca.pem").subject_hash);
	assert_string_equal(old.peer.tenant, "a,b");
	assert_int_equal(pki_fingerprint(file("node.key"), fingerprint, &err), 0);
	assert_string_equal(old.fingerprint, fingerprint);

	assert_int_equal(sign(NULL, "old.pem"), 0);
	assert_string_equal(info_of("made.pem").subject_hash, old.subject_hash);
	assert_string_equal(info_of("made.pem").fingerprint, fingerprint);
	assert_string_not_equal(info_of("made.pem").peer.serial, old.peer.serial);
	assert_int_equal(pki_verify(file("made.pem"), file("ca.pem"), &err), 0);

	outside_issue("ca", NULL, "-subj /O=a+OU=b");
	assert_int_equal(pki_verify(file("made.pem"), file("ca.pem"), &err), -EACCES);
	assert_int_equal(sign("CN=node", "node.csr"), -EINVAL);
	assert_contains(err.text, "cannot copy");
	shell("openssl pkey -in ca.key -aes128 -passout pass:secret -out locked; mv locked ca.key");
	assert_int_equal(sign("CN=node", "node.csr"), -EINVAL);
	assert_contains(err.text, "password");
}

static void signing_request_proves_its_key(void **state)
{
	cleanup_buf struct buf csr = BUF_INIT(MIB);

	(void)state;
	outside_issue("ca", NULL, "");
	assert_int_equal(pki_signing_request(file("ca.key"), "CN=aaaa", &csr, &err), 0);
	assert_int_equal(file_write(AT_FDCWD, "csr", buf_span(&csr), 0644), 0);
	shell("openssl req -in csr -verify -noout 2>&1 | grep 'verify OK';"
	      "openssl req -in csr -outform der | LC_ALL=C sed s/aaaa/bbbb/ |"
	      "openssl req -inform der -out forged");
	assert_int_equal(sign("CN=x", "csr"), 0);
	assert_int_equal(sign("CN=x", "forged"), -EINVAL);
	assert_contains(err.text, "not signed by the key in it");
}

static int collect(void *context, const struct peer *revoked, struct error *unused)
{
	(void)unused;
	return buf_put_string(context, revoked->serial);
}

static void list_needs_a_path_to_a_trusted_ca(void **state)
{
	cleanup_buf struct buf serials = BUF_INIT(MIB);

	(void)state;
	outside_issue("ca", NULL, "");
	outside_issue("middle", "ca", "");
	outside_issue("stranger", NULL, "");
	outside_issue("leaf", "ca", LEAF);
	outside_crl("leaf", "01");
	shell("cat leaf.pem >>crl.pem");
	assert_int_equal(pki_read_crl(file("crl.pem"), file("ca.pem"), collect, &serials, &err),
			 -EACCES);
	outside_crl("middle", "");
	assert_int_equal(pki_read_crl(file("crl.pem"), file("middle.pem"), collect, &serials, &err),
			 0);
	outside_crl("middle", "01 FF00");
	assert_int_equal(pki_read_crl(file("crl.pem"), file("ca.pem"), collect, &serials, &err),
			 -EACCES);
	shell("cat middle.pem >>crl.pem");
	assert_int_equal(pki_read_crl(file("crl.pem"), file("stranger.pem"), collect, &serials,
				      &err),
			 -EACCES);
	assert_int_equal(serials.len, 0);
	assert_int_equal(pki_read_crl(file("crl.pem"), file("ca.pem"), collect, &serials, &err), 0);
	assert_int_equal(serials.len, 8);
	assert_memory_equal(serials.data, "01\0ff00", 8);
	assert_int_equal(pki_read_crl(file("ca.pem"), file("ca.pem"), collect, &serials, &err),
			 -EINVAL);
}

static void file_as_people_save_it_is_tidied_and_a_cut_one_refused(void **state)
{
	cleanup_buf struct buf out = BUF_INIT(MIB);

	(void)state;
	outside_issue("ca", NULL, "");
	shell("(printf '\\357\\273\\277'; cat ca.pem ca.key; openssl x509 -text -in ca.pem) |"
	      "sed 's/$/ \\r/' >messy; cat ca.pem ca.pem >clean");
	assert_int_equal(pki_tidy(file("messy"), &out, &err), 2);
	assert_int_equal(out.len, file("clean").len);
	assert_memory_equal(out.data, text_of("clean"), out.len);

	struct span whole = file("ca.pem");

	for (size_t len = 0; len < whole.len - 1; len++) {
		assert_true(pki_tidy(span_of(whole.data, len), &out, &err) < 0);
		assert_true(pki_tidy(span_of(whole.data + len + 1, whole.len - len - 1), &out,
				     &err) < 0);
	}
}

static void serial_has_one_form(void **state)
{
	static const char *const bad[] = { "", "0x", ":", "12g", "-1", "serial=01" };
	char text[256], expected[HEX_SIZE(33)];
	struct peer peer;
	uint8_t bytes[33];

	(void)state;
	for (int i = 0; i < 500; i++) {
		size_t count = 1 + random_below(sizeof(bytes));
		int len = snprintf(text, sizeof(text), "%s%s", i % 2 ? " 0X" : "",
				   i % 3 ? "" : "000");

		random_fill(bytes, count);
		bytes[0] = bytes[0] ?: 1;
		for (size_t j = 0; j < count; j++)
			len += snprintf(text + len, sizeof(text) - len, j ? ":%02X" : "%x",
					bytes[j]);
		hex_encode(expected, bytes, count);
		assert_int_equal(pki_serial(text, &peer, &err), count > 32 ? -EINVAL : 0);
		if (count <= 32)
			assert_string_equal(peer.serial, expected);
	}
	assert_int_equal(pki_serial("0", &peer, &err), 0);
	assert_string_equal(peer.serial, "00");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(pki_serial(bad[i], &peer, &err), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(certificate_is_described_as_openssl_describes_it),
		temp_dir_test(outside_ca_signs_what_openssl_verifies),
		temp_dir_test(signing_request_proves_its_key),
		temp_dir_test(list_needs_a_path_to_a_trusted_ca),
		temp_dir_test(file_as_people_save_it_is_tidied_and_a_cut_one_refused),
		cmocka_unit_test(serial_has_one_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
