/* The readers of resolvers' replies, guests' frames and proxies' replies. */
#include <stdio.h>

#include "lib/egress/relay_msg.h"
#include "supervisor/egress/unframe.h"
#include "tests/egress/flow_laws.h"
#include "tests/support/test.h"

#define BYTES(text) span_of(text, sizeof(text) - 1)
#define ROUNDS 5000

static void add_alias(struct buf *reply, const char *name, const char *other, uint32_t ttl_s)
{
	struct dns_query q = dns_query(other, 0, 0);

	sample_record(reply, ns_s_an, name, ns_t_cname, ttl_s,
		      span_of(q.bytes + NS_HFIXEDSZ, q.len - NS_HFIXEDSZ - NS_QFIXEDSZ));
}

static struct dns_query start(const char *name, uint16_t type, struct buf *reply)
{
	struct dns_query query = dns_query(name, type, 0x1234);

	sample_reply(span_of(query.bytes, query.len), reply);
	return query;
}

static struct dns_query aliased(struct buf *reply)
{
	struct dns_query query = start("a.test", ns_t_a, reply);

	sample_record(reply, ns_s_an, "other.test", ns_t_a, 1, BYTES("\1\1\1\1"));
	sample_record(reply, ns_s_an, "C.test", ns_t_a, 90, BYTES("\300\0\2\1"));
	add_alias(reply, "b.test", "c.test", 30);
	add_alias(reply, "a.test", "b.test", 60);
	return query;
}

static void mutate(struct buf *b)
{
	for (uint32_t n = random_below(3); n > 0 && b->len > 0; n--)
		b->data[random_below(b->len)] = random_below(2) ? random_below(8) :
								  random_below(256);
	if (random_below(4) == 0)
		b->len = random_below(b->len + 1);
}

static void query_has_only_the_name_and_the_type(void **state)
{
	struct dns_query query = dns_query("a.bc", ns_t_mx, 0x1234);
	char longest[HOST_NAME_SIZE] = "";

	(void)state;
	assert_true(span_equal(span_of(query.bytes, query.len),
			       BYTES("\x12\x34\1\0\0\1\0\0\0\0\0\0\1a\2bc\0\0\17\0\1")));
	for (size_t i = 0; i < sizeof(longest) - 1; i++)
		longest[i] = i % 64 == 63 ? '.' : 'a';
	assert_int_equal(dns_query(longest, ns_t_a, 0).len, DNS_QUERY_MAX);
}

static void aliases_are_followed_in_any_order_and_strangers_are_not(void **state)
{
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX);
	struct dns_query query = aliased(&reply);
	struct dns_answer answer;

	(void)state;
	assert_int_equal(dns_read(&query, buf_span(&reply), &answer), 0);
	assert_int_equal(answer.count, 1);
	assert_string_equal(ip_text(&answer.addresses[0]).text, "192.0.2.1");
	assert_int_equal(answer.ttl_s, 30);
	for (size_t len = 0; len < reply.len; len++)
		assert_int_equal(law_of_dns(&query, span_of(reply.data, len)),
				 len < query.len ? -ESRCH : -EBADMSG);
}

static void chains_and_addresses_are_bounded(void **state)
{
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX);
	struct dns_query query = start("n0", ns_t_a, &reply);
	struct dns_answer answer;
	char name[16], next[16];

	(void)state;
	for (int i = 0; i <= DNS_ALIASES_MAX; i++) {
		assert_int_equal(law_of_dns(&query, buf_span(&reply)), 0);
		snprintf(name, sizeof(name), "n%d", i);
		snprintf(next, sizeof(next), "n%d", i + 1);
		add_alias(&reply, name, next, 1);
	}
	assert_int_equal(law_of_dns(&query, buf_span(&reply)), -EBADMSG);

	query = start("a", ns_t_aaaa, &reply);
	for (int i = 0; i <= DNS_ADDRESSES_MAX; i++)
		sample_record(&reply, ns_s_an, "a", ns_t_aaaa, UINT32_MAX,
			      BYTES("\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1"));
	assert_int_equal(dns_read(&query, buf_span(&reply), &answer), 0);
	assert_int_equal(answer.count, DNS_ADDRESSES_MAX);
	assert_int_equal(answer.ttl_s, 0);
	assert_string_equal(ip_text(&answer.addresses[0]).text, "127.0.0.1");
}

static void header_and_question_must_be_ours(void **state)
{
	static const struct {
		size_t at;
		uint8_t flip;
		int result;
	} cases[] = {
		{ 1, 1, -ESRCH },  { 2, 0x80, -ESRCH }, { 2, 0x08, -ESRCH }, { 5, 2, -ESRCH },
		{ 13, 2, -ESRCH }, { 21, 2, -ESRCH },	{ 2, 2, -EMSGSIZE }, { 3, 3, -ENOENT },
		{ 3, 2, -EIO },	   { 3, 5, -EIO },	{ 7, 1, -EBADMSG },
	};
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX);

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct dns_query query = aliased(&reply);

		reply.data[cases[i].at] ^= cases[i].flip;
		assert_int_equal(law_of_dns(&query, buf_span(&reply)), cases[i].result);
	}
}

static void relayed_reply_stops_before_any_address(void **state)
{
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX), out = BUF_INIT(DNS_REPLY_MAX);
	struct dns_query query = start("a.test", ns_t_mx, &reply);

	(void)state;
	sample_record(&reply, ns_s_an, "a.test", ns_t_mx, 1, BYTES("\0\1\xc0\x0c"));

	size_t len = reply.len;

	sample_record(&reply, ns_s_an, "a.test", ns_t_a, 1, BYTES("\300\0\2\1"));
	sample_record(&reply, ns_s_ar, "a.test", ns_t_a, 1, BYTES("\300\0\2\1"));
	assert_int_equal(dns_put_relayed(&query, buf_span(&reply), &out), 0);
	assert_int_equal(out.len, len);
	assert_memory_equal(out.data + 2, "\x81\x80\0\1\0\1\0\0\0\0", 10);
}

static void damaged_dns_replies_keep_the_law(void **state)
{
	cleanup_buf struct buf reply = BUF_INIT(DNS_REPLY_MAX);
	int taken = 0;

	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		struct dns_query query = aliased(&reply);

		mutate(&reply);
		taken += law_of_dns(&query, buf_span(&reply)) == 0;
	}
	assert_in_range(taken, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void frame_is_taken_up_to_its_limit(void **state)
{
	static const uint8_t zeros[RELAY_DATA_MAX + 1];

	(void)state;
	for (size_t len = RELAY_DATA_MAX; len <= sizeof(zeros); len++) {
		cleanup_buf struct buf frame = BUF_INIT(RELAY_FRAME_MAX);

		assert_int_equal(data_head_put(&frame, len), 0);
		assert_int_equal(buf_put(&frame, zeros, len), 0);
		assert_int_equal(law_of_frames(buf_span(&frame), 1000),
				 len > RELAY_DATA_MAX ? -EBADMSG : 0);
	}
}

static void frames_in_any_pieces_keep_the_law(void **state)
{
	uint8_t data[20];
	int taken = 0;

	(void)state;
	for (int i = 0; i < ROUNDS; i++) {
		cleanup_buf struct buf frames = BUF_INIT(RELAY_FRAME_MAX);

		for (uint32_t n = random_below(5); n > 0; n--) {
			struct relay_msg m = { .type = random_below(5) ? RELAY_DATA : RELAY_END };

			random_fill(data, sizeof(data));
			m.data = span_of(data, random_below(sizeof(data)));
			assert_int_equal(relay_put(&frames, &m), 0);
		}
		mutate(&frames);
		taken += law_of_frames(buf_span(&frames), 1 + random_below(30)) == 0;
	}
	assert_in_range(taken, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void proxys_replies_are_told_apart(void **state)
{
	const struct {
		struct span bytes;
		bool with_user;
		int result;
	} cases[] = {
		{ BYTES("\5\0\5\0\0\1abcdpp"), false, 0 },
		{ BYTES("\5\0\5\0\0\3\2abpp"), false, 0 },
		{ BYTES("\5\2\1\0\5\0\0\4abcdefghijklmnoppp"), true, 0 },
		{ BYTES("\5\0\5\0\0\2"), false, -EPROTO },
		{ BYTES("\5\0\5\5"), false, -EHOSTUNREACH },
		{ BYTES("\5\0\5\xff"), false, -EHOSTUNREACH },
		{ BYTES("\5\xff"), false, -EPERM },
		{ BYTES("\5\0"), true, -EPERM },
		{ BYTES("\5\2\1\1"), true, -EPERM },
		{ BYTES("HT"), false, -EPROTO },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct span bytes = cases[i].bytes;

		for (size_t len = 0; len <= bytes.len; len++)
			assert_int_equal(law_of_socks(span_of(bytes.data, len), 1,
						      cases[i].with_user),
					 len < bytes.len ? -EAGAIN : cases[i].result);
		for (int round = 0; round < ROUNDS / 10; round++) {
			cleanup_buf struct buf copy = BUF_INIT(bytes.len);

			assert_int_equal(buf_put(&copy, bytes.data, bytes.len), 0);
			mutate(&copy);
			law_of_socks(buf_span(&copy), 1 + random_below(5), cases[i].with_user);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(query_has_only_the_name_and_the_type),
		cmocka_unit_test(aliases_are_followed_in_any_order_and_strangers_are_not),
		cmocka_unit_test(chains_and_addresses_are_bounded),
		cmocka_unit_test(header_and_question_must_be_ours),
		cmocka_unit_test(relayed_reply_stops_before_any_address),
		cmocka_unit_test(damaged_dns_replies_keep_the_law),
		cmocka_unit_test(frame_is_taken_up_to_its_limit),
		cmocka_unit_test(frames_in_any_pieces_keep_the_law),
		cmocka_unit_test(proxys_replies_are_told_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
