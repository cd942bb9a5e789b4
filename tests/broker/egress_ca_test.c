#include "supervisor/broker/network/egress_ca.h"

#include "supervisor/broker/network/issuer.h"
#include "tests/support/outside_ca.h"

#define DAY_S (24L * 60 * 60)

static struct pki_pair ca, again;
static struct error err;

static void it_is_made_once_and_for_all_dates(void **state)
{
	(void)state;
	assert_int_equal(egress_ca_load(".", &ca, &err), -ENOENT);
	write_file(EGRESS_CA_FILE ".new", "what a power cut left");
	assert_int_equal(chmod(EGRESS_CA_FILE ".new", 0600), 0);
	assert_int_equal(egress_ca_ensure(".", &ca, &err), 0);
	assert_int_equal(count_entries("."), 1);
	assert_int_equal(egress_ca_ensure(".", &again, &err), 0);
	assert_string_equal(ca.cert, again.cert);
	assert_string_equal(ca.key, again.key);
	write_file("ca.pem", ca.cert);
	shell("for t in 1 9000000000; do openssl verify -x509_strict -attime $t -CAfile ca.pem ca.pem; done");

	assert_int_equal(unlink(EGRESS_CA_FILE), 0);
	assert_int_equal(egress_ca_ensure(".", &again, &err), 0);
	assert_string_not_equal(ca.key, again.key);
	assert_int_equal(stat_of(EGRESS_CA_FILE).st_mode & 0777, 0600);
	assert_int_equal(egress_ca_ensure("missing", &ca, &err), -ENOENT);
	assert_contains(err.text, "write the egress CA");
}

static void any_damage_is_reported_and_left_alone(void **state)
{
	cleanup_buf struct buf file = BUF_INIT(MIB);

	(void)state;
	assert_int_equal(egress_ca_ensure(".", &ca, &err), 0);
	assert_int_equal(file_read(AT_FDCWD, EGRESS_CA_FILE, &file), 0);
	for (size_t i = 0; i < file.len; i++) {
		uint8_t flip = 1 + random_below(255);

		assert_int_equal(egress_ca_decode(span_of(file.data, i), &ca), -EBADMSG);
		file.data[i] ^= flip;
		assert_int_equal(egress_ca_decode(buf_span(&file), &ca), -EBADMSG);
		file.data[i] ^= flip;
	}
	assert_int_equal(egress_ca_decode(buf_span(&file), &ca), 0);
	for (off_t size = 0; size < 100000; size = 10 * size + 90) {
		assert_int_equal(truncate(EGRESS_CA_FILE, size), 0);
		assert_int_equal(egress_ca_ensure(".", &ca, &err), -EBADMSG);
		assert_contains(err.text, "restore secrets/egress-ca");
		assert_int_equal(stat_of(EGRESS_CA_FILE).st_size, size);
	}
}

static time_t issuer_start_at(time_t now)
{
	struct span cert, key;
	struct pki_info info;

	assert_int_equal(issuer_get_at(".", now, &cert, &key, &err), 0);
	assert_int_equal(pki_read(cert, 0, &info, &err), 0);
	assert_int_equal(info.not_after - info.not_before, 8 * DAY_S);
	assert_false(span_equal(key, span_text(ca.key)));
	assert_int_equal(file_write(AT_FDCWD, "issuer.pem", cert, 0600), 0);
	return info.not_before + DAY_S;
}

static void the_issuer_is_renewed_daily_and_can_make_no_further_ca(void **state)
{
	time_t now = time(NULL);
	struct span cert, key;

	(void)state;
	assert_int_equal(issuer_get_at(".", now, &cert, &key, &err), -ENOENT);
	assert_int_equal(egress_ca_ensure(".", &ca, &err), 0);
	assert_int_equal(issuer_start_at(5), 5);
	assert_int_equal(issuer_start_at(now), now);
	assert_int_equal(issuer_start_at(now - 60), now);
	assert_int_equal(issuer_start_at(now + DAY_S - 1), now);
	assert_int_equal(issuer_start_at(now + DAY_S), now + DAY_S);
	assert_int_equal(issuer_start_at(now), now);
	write_file("ca.pem", ca.cert);
	shell("openssl verify -x509_strict -CAfile ca.pem issuer.pem;"
	      "openssl x509 -in issuer.pem -noout -ext basicConstraints | grep 'CA:TRUE, pathlen:0'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		temp_dir_test(it_is_made_once_and_for_all_dates),
		temp_dir_test(any_damage_is_reported_and_left_alone),
		temp_dir_test(the_issuer_is_renewed_daily_and_can_make_no_further_ca),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
