#include "guest/agent/net/dns_msg.h"

#include <ctype.h>

/* The header's third byte, and its fourth. */
#define IS_REPLY 0x80
#define OPCODE 0x78
#define TRUNCATED 0x02
#define RECURSION_DESIRED 0x01
#define RECURSION_AVAILABLE 0x80
#define RCODE 0x0f

/* Short, so that a program that keeps answers soon learns of a change of rules. */
#define TTL_S 30
#define IN_ADDR "in-addr.arpa"

/* The first name of a message has nothing to point back to, so a pointer is an error. */
static int take_name(struct cursor *c, char name[HOST_NAME_SIZE])
{
	struct span label;
	uint64_t size;
	size_t len = 0;

	while (cursor_uint(c, 1, &size) == 0) {
		if (size == 0) {
			name[len] = '\0';
			return 0;
		}
		if (size > NS_MAXLABEL || len + (len > 0) + size >= HOST_NAME_SIZE ||
		    cursor_take(c, size, &label) < 0)
			break;
		if (len > 0)
			name[len++] = '.';
		for (size_t i = 0; i < size; i++) {
			uint8_t byte = label.data[i];

			name[len++] = (char)(byte <= ' ' || byte > '~' || byte == '.' ?
						     '?' :
						     tolower(byte));
		}
	}
	name[0] = '\0';
	return -EBADMSG;
}

int dns_parse(struct span query, struct dns_question *q)
{
	struct cursor c = cursor_of(query);
	struct span header, kind;

	if (cursor_take(&c, NS_HFIXEDSZ, &header) < 0 || (header.data[2] & IS_REPLY))
		return -EBADMSG;
	*q = (struct dns_question){ .len = header.len };
	memcpy(q->bytes, header.data, header.len);
	if (header.data[2] & OPCODE)
		return ns_r_notimpl;
	if (be16_at(header.data + 4) != 1 || take_name(&c, q->name) < 0 ||
	    cursor_take(&c, NS_QFIXEDSZ, &kind) < 0)
		return ns_r_formerr;
	q->type = be16_at(kind.data);
	q->len = query.len - c.left;
	memcpy(q->bytes, query.data, q->len);
	return be16_at(kind.data + 2) == ns_c_in ? ns_r_noerror : ns_r_notimpl;
}

static int put_head(struct buf *out, const struct dns_question *q, uint8_t flags, uint8_t code,
		    bool answered)
{
	const uint8_t header[NS_HFIXEDSZ] = {
		q->bytes[0],
		q->bytes[1],
		IS_REPLY | flags | (q->bytes[2] & (OPCODE | RECURSION_DESIRED)),
		RECURSION_AVAILABLE | code,
		[5] = q->len > NS_HFIXEDSZ,
		[7] = answered,
	};

	return buf_put(out, header, sizeof(header)) ?:
		       buf_put(out, q->bytes + NS_HFIXEDSZ, q->len - NS_HFIXEDSZ);
}

int dns_put_reply(struct buf *out, const struct dns_question *q, ns_rcode code, struct span data)
{
	/* Its name points to the question's. */
	const uint16_t record[] = {
		htons(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ),
		htons(q->type),
		htons(ns_c_in),
		0,
		htons(TTL_S),
		htons(data.len),
	};
	int r = put_head(out, q, 0, code, data.len > 0);

	if (r < 0 || data.len == 0)
		return r;
	return buf_put(out, record, sizeof(record)) ?: buf_put(out, data.data, data.len);
}

int dns_put_name(struct buf *out, const struct dns_question *q, const char *name)
{
	uint8_t labels[NS_MAXCDNAME];
	size_t len = 0;

	while (*name) {
		size_t size = strcspn(name, ".");

		labels[len] = size;
		memcpy(labels + len + 1, name, size);
		len += 1 + size;
		name += size + (name[size] == '.');
	}
	labels[len++] = 0;
	return dns_put_reply(out, q, ns_r_noerror, span_of(labels, len));
}

static bool is_reply_to(const struct dns_question *q, struct span reply)
{
	if (reply.len < q->len || !(reply.data[2] & IS_REPLY) || be16_at(reply.data + 4) != 1)
		return false;
	for (size_t i = NS_HFIXEDSZ; i < q->len; i++)
		if (tolower(reply.data[i]) != tolower(q->bytes[i]))
			return false;
	return true;
}

int dns_put_relayed(struct buf *out, const struct dns_question *q, struct span reply, size_t max)
{
	size_t start = out->len;

	if (!is_reply_to(q, reply))
		return put_head(out, q, 0, ns_r_servfail, false);
	if (reply.len > max)
		return put_head(out, q, TRUNCATED, reply.data[3] & RCODE, false);

	int r = buf_put(out, reply.data, reply.len);

	if (r < 0)
		return r;
	/* The id, and the question in its own mix of cases, which some resolvers check. */
	memcpy(out->data + start, q->bytes, NS_INT16SZ);
	memcpy(out->data + start + NS_HFIXEDSZ, q->bytes + NS_HFIXEDSZ, q->len - NS_HFIXEDSZ);
	return 0;
}

bool dns_is_within(const char *name, const char *domain)
{
	size_t len = strlen(name), tail = strlen(domain);

	return len >= tail && strcmp(name + len - tail, domain) == 0 &&
	       (len == tail || name[len - tail - 1] == '.');
}

bool dns_is_reverse(const char *name, struct ip *address)
{
	char numbers[HOST_NAME_SIZE] = "";
	struct ip backwards;

	*address = (struct ip){ 0 };
	if (!dns_is_within(name, IN_ADDR))
		return dns_is_within(name, "ip6.arpa");
	memcpy(numbers, name, MAX(strlen(name), sizeof(IN_ADDR)) - sizeof(IN_ADDR));
	if (ip_parse(numbers, &backwards) == 0 && backwards.family == AF_INET) {
		*address = backwards;
		for (int i = 0; i < 4; i++)
			address->bytes[i] = backwards.bytes[3 - i];
	}
	return true;
}
