/* The rig's resolver. */
#include <resolv.h>
#include <sys/socket.h>

#include "tests/egress/flow_laws.h"
#include "tests/egress/rig.h"

void rig_dns_start(void)
{
	/* The port that the first is given may be in use for one of the others. */
	do {
		rig.dns_port = 0;
		rig.tcp = rig_listen("127.0.0.1", &rig.dns_port);
		rig.udp = rig_bind("127.0.0.1", SOCK_DGRAM, &rig.dns_port);
		rig.silent = rig_bind("127.0.0.2", SOCK_DGRAM, &rig.dns_port);
	} while (rig.udp < 0 || rig.silent < 0);
	rig.tcp_peer = -1;
	rig.ttl_s = 60;
	rig.order.resolvers[rig.order.resolver_count++] = rig_ip("127.0.0.1");
}

void rig_address(const char *name, const char *address)
{
	struct rig_record *r = &rig.records[rig.record_count++];

	*r = (struct rig_record){ .name = name, .address = rig_ip(address) };
	r->type = r->address.family == AF_INET ? ns_t_a : ns_t_aaaa;
	r->data = span_of(r->address.bytes, ip_size(&r->address));
}

static bool answer(struct span query, size_t max, struct buf *out)
{
	uint16_t type = query.data[query.len - 4] << 8 | query.data[query.len - 3];
	char name[NS_MAXDNAME];
	bool known = false;

	rig.queries++;
	assert_true(dn_expand(query.data, query.data + query.len, query.data + NS_HFIXEDSZ, name,
			      sizeof(name)) > 0);
	sample_reply(query, out);
	for (struct rig_record *r = rig.records; r < rig.records + rig.record_count; r++) {
		if (strcmp(r->name, name) != 0)
			continue;
		known = true;
		if (r->type == type)
			sample_record(out, ns_s_an, name, type, rig.ttl_s, r->data);
	}
	sample_record(out, ns_s_ar, "glue.test", ns_t_a, rig.ttl_s, span_of("\177\0\0\1", 4));
	if (out->len > max) {
		sample_reply(query, out);
		out->data[2] |= 2;
	}
	out->data[3] |= rig.fails ? ns_r_servfail : known ? 0 : ns_r_nxdomain;
	return type != rig.ignored_type;
}

static void serve_datagrams(void)
{
	cleanup_buf struct buf out = BUF_INIT(UINT16_MAX);
	struct sockaddr_in from;
	socklen_t len = sizeof(from);
	uint8_t query[DNS_QUERY_MAX];
	ssize_t n;

	while ((n = recvfrom(rig.udp, query, sizeof(query), 0, (struct sockaddr *)&from, &len)) >
	       0) {
		if (rig.forges) {
			sample_reply(span_of(query, n), &out);
			out.data[0] ^= 1;
			out.data[3] |= ns_r_nxdomain;
			sendto(rig.udp, out.data, out.len, 0, (struct sockaddr *)&from, len);
		}
		if (answer(span_of(query, n), NS_PACKETSZ, &out))
			sendto(rig.udp, out.data, out.len, 0, (struct sockaddr *)&from, len);
	}
}

static void serve_stream(void)
{
	cleanup_buf struct buf out = BUF_INIT(UINT16_MAX);
	uint8_t query[2 + DNS_QUERY_MAX];

	if (rig.tcp_peer < 0 && rig_is_readable(rig.tcp))
		rig.tcp_peer = rig_keep(accept4(rig.tcp, NULL, NULL, SOCK_CLOEXEC));
	if (rig.tcp_peer < 0 || !rig_is_readable(rig.tcp_peer))
		return;

	ssize_t n = read(rig.tcp_peer, query, sizeof(query));

	assert_int_equal(n, 2 + (query[0] << 8 | query[1]));
	rig.tcp_queries++;
	answer(span_of(query + 2, n - 2), UINT16_MAX, &out);

	uint16_t len = htons(out.len);

	send(rig.tcp_peer, &len, sizeof(len), MSG_MORE);
	send(rig.tcp_peer, out.data, out.len, MSG_NOSIGNAL);
	rig_close(take_fd(&rig.tcp_peer));
}

void rig_dns_serve(void)
{
	serve_datagrams();
	serve_stream();
}
