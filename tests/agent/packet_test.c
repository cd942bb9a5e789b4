/* The parts of the guest's network that do no I/O: SYNs, DNS messages and stand-ins. */
#include <stdio.h>

#include "guest/agent/net/dns_msg.h"
#include "guest/agent/net/stand_in.h"
#include "guest/agent/net/syn.h"
#include "tests/agent/packet_checks.h"
#include "tests/support/test.h"

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)
#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define QUESTION "\2Ab\4test\0\0\17\0\1"
#define REPLY "\x77\x77\x81\x80\0\1\0\1\0\0\0\0\2ab\4test\0\0\17\0\1record"

/* One has options, and the other an extension header. */
static const uint8_t v4[28] = { 0x46, [9] = 6, [12] = 192, 0,	     0, 2, 198,
				18,   0,       1,	   [24] = 1, 2, 0, 80 };
static const uint8_t v6[60] = { 0x60, [6] = 60, [8] = 0xfd, [24] = 0x20, 1, [39] = 9,
				6,    1,	[56] = 1,   2,		 0, 80 };

static void syn_gives_its_endpoints_unless_it_is_cut(void **state)
{
	const struct span packets[] = { { v4, sizeof(v4) }, { v6, sizeof(v6) } };
	const char *const wanted[] = { "198.18.0.1", "2001::9" };
	struct syn syn;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(packets); i++) {
		assert_int_equal(syn_parse(packets[i], &syn), 0);
		assert_string_equal(ip_text(&syn.to.ip).text, wanted[i]);
		assert_int_equal(syn.from.port, 0x102);
		assert_int_equal(syn.to.port, 80);
		for (size_t len = 0; len < packets[i].len; len++)
			assert_int_equal(syn_parse(span_of(packets[i].data, len), &syn), -EBADMSG);
	}
}

static void question_is_read_in_lower_case_unless_it_is_cut(void **state)
{
	struct span query = BYTES(HEADER QUESTION);
	struct dns_question q;

	(void)state;
	assert_int_equal(dns_parse(query, &q), ns_r_noerror);
	assert_string_equal(q.name, "ab.test");
	assert_int_equal(q.type, ns_t_mx);
	while (query.len-- > 0)
		assert_int_equal(dns_parse(query, &q),
				 query.len < NS_HFIXEDSZ ? -EBADMSG : ns_r_formerr);
}

static void odd_questions_cannot_pass_for_plain_ones(void **state)
{
	struct dns_question q;

	(void)state;
	assert_int_equal(dns_parse(BYTES(HEADER "\6x.y\0\n\xff\4test\0\0\1\0\1"), &q),
			 ns_r_noerror);
	assert_string_equal(q.name, "x?y???.test");
	assert_int_equal(dns_parse(BYTES(HEADER "\xc0\x0c\0\1\0\1"), &q), ns_r_formerr);
	assert_int_equal(dns_parse(BYTES(HEADER "\1x\0\0\1\0\3"), &q), ns_r_notimpl);
	assert_int_equal(dns_parse(BYTES(REPLY), &q), -EBADMSG);
}

static int parse_name_of(size_t last_label, struct dns_question *q)
{
	cleanup_buf struct buf query = BUF_INIT(KIB);
	uint8_t label[1 + NS_MAXLABEL];

	buf_put(&query, HEADER, NS_HFIXEDSZ);
	memset(label, 'x', sizeof(label));
	for (int i = 0; i < 4; i++) {
		label[0] = i < 3 ? NS_MAXLABEL : last_label;
		buf_put(&query, label, 1 + label[0]);
	}
	buf_put(&query, "\0\0\1\0\1", 5);
	check_dns(buf_span(&query), BYTES(REPLY));
	return dns_parse(buf_span(&query), q);
}

static void name_has_253_characters_at_most(void **state)
{
	struct dns_question q;

	(void)state;
	assert_int_equal(parse_name_of(61, &q), ns_r_noerror);
	assert_int_equal(strlen(q.name), 253);
	assert_int_equal(parse_name_of(62, &q), ns_r_formerr);
}

static void assert_relayed(struct span reply, size_t max, struct span wanted)
{
	cleanup_buf struct buf out = BUF_INIT(KIB);
	struct dns_question q;

	dns_parse(BYTES(HEADER QUESTION), &q);
	assert_int_equal(dns_put_relayed(&out, &q, reply, max), 0);
	assert_int_equal(out.len, wanted.len);
	assert_memory_equal(out.data, wanted.data, wanted.len);
}

static void relayed_reply_fits_its_question(void **state)
{
	(void)state;
	assert_relayed(BYTES(REPLY), sizeof(REPLY) - 1,
		       BYTES("\x12\x34\x81\x80\0\1\0\1\0\0\0\0" QUESTION "record"));
	assert_relayed(BYTES(REPLY), sizeof(REPLY) - 2,
		       BYTES("\x12\x34\x83\x80\0\1\0\0\0\0\0\0" QUESTION));
	assert_relayed(span_of(REPLY, NS_HFIXEDSZ), KIB,
		       BYTES("\x12\x34\x81\x82\0\1\0\0\0\0\0\0" QUESTION));
}

static void reverse_names_are_recognised(void **state)
{
	struct ip address;

	(void)state;
	assert_true(dns_is_reverse("1.0.18.198.in-addr.arpa", &address));
	assert_string_equal(ip_text(&address).text, "198.18.0.1");
	assert_true(dns_is_reverse("in-addr.arpa", &address) && address.family == 0);
	assert_true(dns_is_reverse("1.ip6.arpa", &address) && address.family == 0);
	assert_false(dns_is_reverse("xin-addr.arpa", &address));
}

static struct span damaged(uint8_t *copy, struct span bytes)
{
	memcpy(copy, bytes.data, bytes.len);
	for (uint32_t n = random_below(4); n > 0; n--)
		copy[random_below(bytes.len)] = random_below(random_below(2) ? 8 : 256);
	return span_of(copy, random_below(4) ? bytes.len : random_below(bytes.len));
}

static void damaged_packets_are_refused_or_make_sense(void **state)
{
	uint8_t one[64], two[64];

	(void)state;
	for (int round = 0; round < 20000; round++) {
		check_syn(damaged(one, span_of(v4, sizeof(v4))));
		check_syn(damaged(one, span_of(v6, sizeof(v6))));

		struct span query = damaged(one, BYTES(HEADER QUESTION));

		check_dns(query, damaged(two, BYTES(REPLY)));
	}
}

static void stand_in_lasts_while_it_is_used(void **state)
{
	struct ip used, unused, oldest, again;
	char name[32];

	(void)state;
	assert_int_equal(stand_in_for("used.test", &used) ?: stand_in_for("unused.test", &unused),
			 0);
	assert_string_equal(stand_in_name(&unused), "unused.test");
	for (int i = 0; i < STAND_INS_MAX - 1; i++) {
		assert_string_equal(stand_in_name(&used), "used.test");
		snprintf(name, sizeof(name), "n%d.test", i);
		assert_int_equal(stand_in_for(name, &again), 0);
		assert_in_range(again.bytes[3], 1, 254);
		if (i == 0)
			oldest = again;
	}
	assert_null(stand_in_name(&unused));
	assert_string_equal(stand_in_name(&oldest), "n0.test");
	assert_int_equal(stand_in_for("used.test", &again), 0);
	assert_true(ip_equal(&again, &used));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(syn_gives_its_endpoints_unless_it_is_cut),
		cmocka_unit_test(question_is_read_in_lower_case_unless_it_is_cut),
		cmocka_unit_test(odd_questions_cannot_pass_for_plain_ones),
		cmocka_unit_test(name_has_253_characters_at_most),
		cmocka_unit_test(relayed_reply_fits_its_question),
		cmocka_unit_test(reverse_names_are_recognised),
		cmocka_unit_test(damaged_packets_are_refused_or_make_sense),
		cmocka_unit_test(stand_in_lasts_while_it_is_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
