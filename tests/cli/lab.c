#include "tests/cli/lab.h"

#include <sys/stat.h>

#include "cli/pki/authority.h"
#include "tests/support/test.h"

char lab_address[32], lab_key[FINGERPRINT_SIZE];
static struct error err;

static void make_node(const struct pki_pair *issuer)
{
	struct pki_request request = { .use = PKI_SERVER,
				       .subject = "CN=kiln",
				       .hosts = { issuer ? "127.0.0.1" : NULL, "*.example" },
				       .not_after = time(NULL) + DAY_S };
	struct pki_pair pair;

	assert_int_equal(pki_issue(&request, issuer, &pair, &err), 0);
	scratch_write("node/node.pem", pair.cert, 0600);
	scratch_write("node/node.key", pair.key, 0600);
	assert_int_equal(pki_fingerprint(span_text(pair.cert), lab_key, &err), 0);
}

int lab_enter(void **state)
{
	struct pki_pair ca;
	char url[64];

	assert_int_equal(scratch_enter(state) ?: mkdir("node", 0700), 0);
	setenv("KILN_PKI", "d", 1);
	assert_int_equal(RUN(command_pki_init, NULL), 0);
	snprintf(ca.cert, sizeof(ca.cert), "%s", scratch_read("d/ca.pem"));
	snprintf(ca.key, sizeof(ca.key), "%s", scratch_read("d/ca.key"));
	lab_copy("d/ca.pem", "node/ca.pem");
	make_node(&ca);
	snprintf(lab_address, sizeof(lab_address), "127.0.0.1:%d", mock_listen("node", 0));
	snprintf(url, sizeof(url), "https://%s", lab_address);
	return setenv("KILN_URL", url, 1);
}

int lab_leave(void **state)
{
	mock_close();
	return scratch_leave(state);
}

void lab_reinstall_node(void)
{
	make_node(NULL);
	mock_load("node");
}

void lab_copy(const char *from, const char *to)
{
	scratch_write(to, scratch_read(from), 0600);
}

struct pki_info lab_info(const char *path)
{
	struct pki_info info;

	assert_int_equal(pki_read(span_text(scratch_read(path)), 0, &info, &err), 0);
	return info;
}

int lab_verify(const char *cert_path, const char *ca_path)
{
	cleanup_free char *cert = strdup(scratch_read(cert_path));

	return pki_verify(span_text(cert), span_text(scratch_read(ca_path)), &err);
}

bool lab_same(const char *path, const char *other_path)
{
	cleanup_free char *text = strdup(scratch_read(path));

	return strcmp(text, scratch_read(other_path)) == 0;
}
