#include "supervisor/egress/dns.h"

#include <resolv.h>
#include <strings.h>

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSE 0x0100
#define FLAG_RECURSIVE 0x0080
#define FLAG_CODE 0x000f

enum {
	TYPE_SSHFP = 44,
	TYPE_TLSA = 52,
	TYPE_CAA = 257
};

struct header {
	uint32_t id, flags, questions, answers;
};

struct record {
	const uint8_t *owner;
	uint32_t type, class, ttl_s;
	struct span data;
};

bool dns_is_relayed_type(uint16_t type)
{
	static const uint16_t types[] = {
		ns_t_ns,  ns_t_cname, ns_t_soa,	  ns_t_ptr,  ns_t_mx,  ns_t_txt,
		ns_t_srv, ns_t_naptr, TYPE_SSHFP, TYPE_TLSA, TYPE_CAA,
	};

	for (size_t i = 0; i < ARRAY_LEN(types); i++)
		if (type == types[i])
			return true;
	return false;
}

static void put_header(uint8_t *at, const struct header *h)
{
	NS_PUT16(h->id, at);
	NS_PUT16(h->flags, at);
	NS_PUT16(h->questions, at);
	NS_PUT16(h->answers, at);
	memset(at, 0, 4);
}

struct dns_query dns_query(const char *name, uint16_t type, uint16_t id)
{
	struct dns_query query = { .type = type };
	uint8_t *at = query.bytes + NS_HFIXEDSZ;

	put_header(query.bytes, &(struct header){ id, FLAG_RECURSE, 1, 0 });
	while (*name) {
		size_t len = strcspn(name, ".");

		*at++ = len;
		at = mempcpy(at, name, len);
		name += len + (name[len] == '.');
	}
	*at++ = 0;
	NS_PUT16(type, at);
	NS_PUT16(ns_c_in, at);
	query.len = at - query.bytes;
	return query;
}

/* Leaves the cursor at the first answer. False unless the question is the query's. */
static bool take_start(struct cursor *c, const struct dns_query *query, struct header *h)
{
	struct span asked = span_of(query->bytes + NS_HFIXEDSZ, query->len - NS_HFIXEDSZ), question;
	uint32_t other_counts;

	return cursor_be(c, 2, &h->id) == 0 && cursor_be(c, 2, &h->flags) == 0 &&
	       cursor_be(c, 2, &h->questions) == 0 && cursor_be(c, 2, &h->answers) == 0 &&
	       cursor_be(c, 4, &other_counts) == 0 && cursor_take(c, asked.len, &question) == 0 &&
	       h->id == be16_at(query->bytes) && h->questions == 1 &&
	       (h->flags & (FLAG_REPLY | FLAG_OPCODE)) == FLAG_REPLY && span_equal(question, asked);
}

static bool take_record(struct cursor *c, struct record *r)
{
	int name_len = dn_skipname(c->at, c->at + c->left);
	struct span name;
	uint32_t len;

	r->owner = c->at;
	return name_len > 0 && cursor_take(c, name_len, &name) == 0 &&
	       cursor_be(c, 2, &r->type) == 0 && cursor_be(c, 2, &r->class) == 0 &&
	       cursor_be(c, 4, &r->ttl_s) == 0 && cursor_be(c, 2, &len) == 0 &&
	       cursor_take(c, len, &r->data) == 0;
}

static bool expand(struct span reply, const uint8_t *at, char name[NS_MAXDNAME])
{
	return dn_expand(reply.data, reply.data + reply.len, at, name, NS_MAXDNAME) > 0;
}

static int add_address(struct dns_answer *answer, const struct record *r)
{
	struct ip ip = { .family = r->type == ns_t_a ? AF_INET : AF_INET6 };

	if (r->data.len != ip_size(&ip))
		return -EBADMSG;
	ip.prefix = 8 * r->data.len;
	memcpy(ip.bytes, r->data.data, r->data.len);
	if (answer->count < DNS_ADDRESSES_MAX)
		answer->addresses[answer->count++] = ip_unmapped(&ip);
	return 0;
}

/* Adds name's addresses. Returns 1 if it is an alias instead, having put the other in its place. */
static int follow(struct span reply, struct cursor c, uint32_t count, uint16_t type,
		  char name[NS_MAXDNAME], struct dns_answer *answer)
{
	char owner[NS_MAXDNAME];
	struct record r;

	while (count-- > 0) {
		if (!take_record(&c, &r) || !expand(reply, r.owner, owner))
			return -EBADMSG;
		if (!dns_is_address_type(type) || (r.type != type && r.type != ns_t_cname) ||
		    r.class != ns_c_in || strcasecmp(owner, name) != 0)
			continue;
		/* RFC 2181, section 8. */
		answer->ttl_s = MIN(answer->ttl_s, r.ttl_s > INT32_MAX ? 0 : r.ttl_s);
		if (r.type == ns_t_cname)
			return r.data.len > 0 && expand(reply, r.data.data, name) ? 1 : -EBADMSG;
		if (add_address(answer, &r) < 0)
			return -EBADMSG;
	}
	return 0;
}

int dns_read(const struct dns_query *query, struct span reply, struct dns_answer *answer)
{
	struct dns_answer found = { .ttl_s = INT32_MAX };
	struct cursor c = cursor_of(reply);
	char name[NS_MAXDNAME];
	struct header h;

	if (!take_start(&c, query, &h) || !expand(reply, reply.data + NS_HFIXEDSZ, name))
		return -ESRCH;
	if (h.flags & FLAG_TRUNCATED)
		return -EMSGSIZE;
	if (h.flags & FLAG_CODE)
		return (h.flags & FLAG_CODE) == ns_r_nxdomain ? -ENOENT : -EIO;
	for (int aliases = 0; aliases <= DNS_ALIASES_MAX; aliases++) {
		int r = follow(reply, c, h.answers, query->type, name, &found);

		if (r == 0)
			*answer = found;
		if (r <= 0)
			return r;
	}
	return -EBADMSG;
}

int dns_put_relayed(const struct dns_query *query, struct span reply, struct buf *out)
{
	struct header h, kept = { 0, FLAG_REPLY | FLAG_RECURSE | FLAG_RECURSIVE, 1, 0 };
	struct cursor c = cursor_of(reply);
	size_t len = query->len, start = out->len;
	struct record record;

	/* Names are compressed by pointing back, so the start of a message stands by itself. */
	if (take_start(&c, query, &h)) {
		while (kept.answers < h.answers && take_record(&c, &record) &&
		       !dns_is_address_type(record.type)) {
			kept.answers++;
			len = reply.len - c.left;
		}
	}

	int r = buf_put(out, kept.answers ? reply.data : query->bytes, len);

	if (r == 0)
		put_header(out->data + start, &kept);
	return r;
}
