#include "tests/agent/packet_checks.h"

#include <assert.h>

#include "guest/agent/net/dns_msg.h"
#include "guest/agent/net/syn.h"

void check_syn(struct span packet)
{
	struct syn syn;

	if (syn_parse(packet, &syn) < 0)
		return;

	bool v4 = syn.to.ip.family == AF_INET;
	uint16_t ports[] = { htons(syn.from.port), htons(syn.to.port) };

	assert(syn.from.ip.family == syn.to.ip.family && packet.data[0] >> 4 == (v4 ? 4 : 6));
	assert(memcmp(syn.to.ip.bytes, packet.data + (v4 ? 16 : 24), ip_size(&syn.to.ip)) == 0);
	assert(memmem(packet.data, packet.len, ports, sizeof(ports)));
}

/* Turned back into a query, a reply must be the same question. */
static void check_reply(const struct dns_question *q, struct buf *reply)
{
	struct dns_question again;

	assert(reply->len >= q->len && reply->len <= NS_PACKETSZ + NS_MAXCDNAME);
	assert(memcmp(reply->data, q->bytes, 2) == 0 && (reply->data[2] & 0x80));
	assert(dns_parse(buf_span(reply), &again) == -EBADMSG);
	reply->data[2] = 0;
	dns_parse(buf_span(reply), &again);
	assert(again.len == q->len && again.type == q->type && strcmp(again.name, q->name) == 0);
	reply->len = 0;
}

void check_dns(struct span query, struct span reply)
{
	cleanup_buf struct buf out = BUF_INIT(DNS_MESSAGE_MAX);
	struct dns_question q;
	struct error why;
	struct ip address;
	int code = dns_parse(query, &q);

	if (code < 0)
		return;
	if (code != ns_r_noerror) {
		assert(dns_put_reply(&out, &q, code, span_text("")) == 0 && out.len <= query.len);
		return;
	}
	assert(strlen(q.name) + NS_HFIXEDSZ + NS_QFIXEDSZ + (q.name[0] ? 2 : 1) == q.len);
	for (const char *at = q.name; *at; at++)
		assert(*at > ' ' && *at <= '~' && (*at < 'A' || *at > 'Z'));
	assert(dns_is_reverse(q.name, &address) || address.family == 0);
	assert(dns_put_relayed(&out, &q, reply, NS_PACKETSZ) == 0 && out.len <= NS_PACKETSZ);
	check_reply(&q, &out);
	if (host_name_parse(span_text(q.name), q.name, &why) == 0) {
		assert(dns_put_name(&out, &q, q.name) == 0);
		assert(strncasecmp((char *)out.data + q.len + 12, (char *)q.bytes + NS_HFIXEDSZ,
				   NS_MAXCDNAME) == 0);
		check_reply(&q, &out);
	}
}
