#include "tests/egress/flow_laws.h"

#include <assert.h>

#include "lib/egress/relay_msg.h"
#include "supervisor/egress/socks.h"
#include "supervisor/egress/unframe.h"

static void put(struct buf *out, const void *data, size_t len)
{
	if (buf_put(out, data, len) < 0)
		abort();
}

void sample_reply(struct span query, struct buf *out)
{
	buf_drop(out, out->len);
	put(out, query.data, query.len);
	out->data[2] |= 0x80;
}

void sample_record(struct buf *out, ns_sect section, const char *name, uint16_t type,
		   uint32_t ttl_s, struct span data)
{
	struct dns_query start = dns_query(name, type, 0);
	uint32_t ttl = htonl(ttl_s);
	uint16_t len = htons(data.len);

	put(out, start.bytes + NS_HFIXEDSZ, start.len - NS_HFIXEDSZ);
	put(out, &ttl, sizeof(ttl));
	put(out, &len, sizeof(len));
	put(out, data.data, data.len);
	out->data[5 + 2 * section]++;
}

int law_of_dns(const struct dns_query *query, struct span reply)
{
	cleanup_buf struct buf relayed = BUF_INIT(MAX(reply.len, query->len));
	struct dns_answer answer;
	int r = dns_read(query, reply, &answer);

	if (r < 0) {
		assert(r == -ESRCH || r == -EMSGSIZE || r == -ENOENT || r == -EIO || r == -EBADMSG);
		return r;
	}
	assert(memcmp(reply.data, query->bytes, 2) == 0);
	assert(answer.count <= (dns_is_address_type(query->type) ? DNS_ADDRESSES_MAX : 0));
	for (const struct ip *ip = answer.addresses; ip < answer.addresses + answer.count; ip++) {
		struct ip unmapped = ip_unmapped(ip);

		assert(ip_equal(ip, &unmapped) && ip->prefix == 8 * ip_size(ip));
		assert(memmem(reply.data, reply.len, ip->bytes, ip_size(ip)));
	}
	r = dns_put_relayed(query, reply, &relayed);
	assert(r == 0 && memcmp(relayed.data + 8, "\0\0\0\0", 4) == 0);
	assert(memcmp(relayed.data + NS_HFIXEDSZ, reply.data + NS_HFIXEDSZ,
		      relayed.len - NS_HFIXEDSZ) == 0);
	return 0;
}

int law_of_frames(struct span bytes, size_t piece)
{
	struct side got = { .in = BUF_INIT(bytes.len) };
	struct cursor rest = cursor_of(bytes), data;
	struct unframer u = { .head_len = 0 };
	bool ended = false;
	struct relay_msg m;
	struct span part;
	int r = 0, n = 0;

	for (size_t at = 0; r == 0 && at < bytes.len; at += piece)
		r = unframe(&u, span_of(bytes.data + at, MIN(piece, bytes.len - at)), &got);

	/* The reader of whole frames agrees. */
	data = cursor_of(buf_span(&got.in));
	while (!ended && (n = relay_take(span_of(rest.at, rest.left), &m)) > 0 &&
	       (m.type == RELAY_DATA || m.type == RELAY_END)) {
		cursor_take(&rest, n, &part);
		ended = m.type == RELAY_END;
		if (!ended &&
		    (cursor_take(&data, m.data.len, &part) < 0 || !span_equal(part, m.data)))
			abort();
	}
	assert(got.in_ended == ended);
	if (rest.left == 0)
		assert(r == 0 && data.left == 0);
	else if (ended || (n != 0 && rest.left >= DATA_HEAD_BYTES))
		assert(r == -EBADMSG && data.left == 0);
	side_done(&got);
	return r;
}

static int greet(struct span bytes, size_t piece, bool with_user, struct side *side, size_t *taken)
{
	static const struct egress_proxy proxies[] = { { .port = 1 }, { .user = "u" } };
	static const struct target target = { .address = { AF_INET, 32, { 192, 0, 2, 1 } } };
	enum socks_step step = SOCKS_START;
	struct error why;
	size_t at = 0;
	int r;

	while ((r = socks_advance(&step, &proxies[with_user], &target, side, &why)) == -EAGAIN &&
	       at < bytes.len) {
		size_t len = MIN(MIN(piece, SIDE_BACKLOG_BYTES), bytes.len - at);

		put(&side->in, bytes.data + at, len);
		at += len;
	}
	*taken = at - side->in.len;
	return r;
}

int law_of_socks(struct span bytes, size_t piece, bool with_user)
{
	struct side whole = SIDE_INIT, pieces = SIDE_INIT;
	size_t taken, taken_in_pieces;
	int r = greet(bytes, SIZE_MAX, with_user, &whole, &taken);

	if (greet(bytes, piece, with_user, &pieces, &taken_in_pieces) != r)
		abort();
	assert(taken == taken_in_pieces && span_equal(buf_span(&whole.out), buf_span(&pieces.out)));
	if (r == 0)
		assert(bytes.data[1] == (with_user ? 2 : 0) && bytes.data[3] == 0 &&
		       bytes.data[with_user ? 5 : 3] == 0);
	side_done(&whole);
	side_done(&pieces);
	return r;
}
