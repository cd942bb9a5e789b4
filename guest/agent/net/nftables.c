#include "guest/agent/net/nftables.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netpacket/packet.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "guest/agent/net/interface.h"
#include "lib/buf.h"
#include "lib/ip.h"
#include "lib/linux/netlink.h"
#include "lib/util.h"

#define TABLE "kiln"
#define SCREEN "screen"
#define OWN "own"
#define PASSING "passing"
#define TURN_OWN "turn_own"
#define TURN_PASSING "turn_passing"
#define LOOPBACK_INDEX 1
#define PRIORITY_RAW (-300)
#define PRIORITY_DSTNAT (-100)
#define BATCH_MAX (16 * KIB)

/* Of the TCP and UDP headers. */
#define SOURCE_PORT_AT 0
#define DESTINATION_PORT_AT 2
#define TCP_FLAGS_AT 13

struct batch {
	struct buf bytes;
	int error;
	struct request r;		      /* the one that is being made */
	size_t expressions, element, details; /* its open attributes */
};

static void put_number(struct batch *b, uint16_t type, uint32_t value)
{
	REQUEST_PUT(&b->r, type, uint32_t, htonl(value));
}

static void put_text(struct batch *b, uint16_t type, const char *text)
{
	request_put(&b->r, type, text, strlen(text) + 1);
}

static void put_value(struct batch *b, uint16_t type, const void *value, size_t len)
{
	size_t opened = request_open(&b->r, type);

	request_put(&b->r, NFTA_DATA_VALUE, value, len);
	request_close(&b->r, opened);
}

static void begin(struct batch *b, uint16_t type)
{
	struct nfgenmsg header = { .nfgen_family = NFPROTO_INET };

	request_init(&b->r, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_APPEND, &header,
		     sizeof(header));
}

static void end(struct batch *b)
{
	b->error = b->error ?: buf_put(&b->bytes, b->r.bytes, b->r.len);
}

static void add_bracket(struct batch *b, uint16_t type)
{
	struct nfgenmsg header = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };

	request_init(&b->r, type, 0, &header, sizeof(header));
	end(b);
}

static void begin_chain(struct batch *b, const char *name)
{
	begin(b, NFT_MSG_NEWCHAIN);
	put_text(b, NFTA_CHAIN_TABLE, TABLE);
	put_text(b, NFTA_CHAIN_NAME, name);
}

static void add_hooked_chain(struct batch *b, const char *name, enum nf_inet_hooks where,
			     int priority)
{
	begin_chain(b, name);
	put_text(b, NFTA_CHAIN_TYPE, priority == PRIORITY_DSTNAT ? "nat" : "filter");

	size_t hook = request_open(&b->r, NFTA_CHAIN_HOOK);

	put_number(b, NFTA_HOOK_HOOKNUM, where);
	put_number(b, NFTA_HOOK_PRIORITY, priority);
	request_close(&b->r, hook);
	end(b);
}

static void begin_rule(struct batch *b, const char *chain)
{
	begin(b, NFT_MSG_NEWRULE);
	put_text(b, NFTA_RULE_TABLE, TABLE);
	put_text(b, NFTA_RULE_CHAIN, chain);
	b->expressions = request_open(&b->r, NFTA_RULE_EXPRESSIONS);
	b->element = 0;
}

static void end_expression(struct batch *b)
{
	if (b->element == 0)
		return;
	request_close(&b->r, b->details);
	request_close(&b->r, b->element);
}

/* What is put from now on describes it. */
static void expression(struct batch *b, const char *name)
{
	end_expression(b);
	b->element = request_open(&b->r, NFTA_LIST_ELEM);
	put_text(b, NFTA_EXPR_NAME, name);
	b->details = request_open(&b->r, NFTA_EXPR_DATA);
}

static void end_rule(struct batch *b)
{
	end_expression(b);
	request_close(&b->r, b->expressions);
	end(b);
}

static void compare(struct batch *b, enum nft_cmp_ops how, const void *value, size_t len)
{
	expression(b, "cmp");
	put_number(b, NFTA_CMP_SREG, NFT_REG_1);
	put_number(b, NFTA_CMP_OP, how);
	put_value(b, NFTA_CMP_DATA, value, len);
}

static void load_meta(struct batch *b, enum nft_meta_keys key)
{
	expression(b, "meta");
	put_number(b, NFTA_META_KEY, key);
	put_number(b, NFTA_META_DREG, NFT_REG_1);
}

static void load_header(struct batch *b, uint32_t offset, uint32_t len)
{
	expression(b, "payload");
	put_number(b, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER);
	put_number(b, NFTA_PAYLOAD_OFFSET, offset);
	put_number(b, NFTA_PAYLOAD_LEN, len);
	put_number(b, NFTA_PAYLOAD_DREG, NFT_REG_1);
}

static void load_value(struct batch *b, enum nft_registers into, const void *value, size_t len)
{
	expression(b, "immediate");
	put_number(b, NFTA_IMMEDIATE_DREG, into);
	put_value(b, NFTA_IMMEDIATE_DATA, value, len);
}

static void if_meta(struct batch *b, enum nft_meta_keys key, uint32_t value)
{
	load_meta(b, key);
	compare(b, NFT_CMP_EQ, &value, sizeof(value));
}

/* Compares the interface that leads to the packet's source or destination. */
static void if_route(struct batch *b, enum nft_fib_flags to, enum nft_cmp_ops how, uint32_t index)
{
	expression(b, "fib");
	put_number(b, NFTA_FIB_FLAGS, to);
	put_number(b, NFTA_FIB_RESULT, NFT_FIB_RESULT_OIF);
	put_number(b, NFTA_FIB_DREG, NFT_REG_1);
	compare(b, how, &index, sizeof(index));
}

/*
 * A bridge also shows us what goes from one of its ports to another. Hence the last two tests: for
 * broadcasts, and for a network in which the guest itself has no address.
 */
static void if_passing_out(struct batch *b, int index)
{
	if_route(b, NFTA_FIB_F_DADDR, NFT_CMP_EQ, index);
	load_meta(b, NFT_META_PKTTYPE);
	compare(b, NFT_CMP_EQ, &(uint8_t){ PACKET_HOST }, 1);
	if_route(b, NFTA_FIB_F_SADDR, NFT_CMP_NEQ, index);
}

static void if_protocol(struct batch *b, uint8_t protocol)
{
	load_meta(b, NFT_META_L4PROTO);
	compare(b, NFT_CMP_EQ, &protocol, sizeof(protocol));
}

static void if_port(struct batch *b, uint32_t offset, uint16_t port)
{
	load_header(b, offset, sizeof(port));
	compare(b, NFT_CMP_EQ, &(uint16_t){ htons(port) }, sizeof(port));
}

static void if_first_syn(struct batch *b)
{
	if_protocol(b, IPPROTO_TCP);
	load_header(b, TCP_FLAGS_AT, 1);
	expression(b, "bitwise");
	put_number(b, NFTA_BITWISE_SREG, NFT_REG_1);
	put_number(b, NFTA_BITWISE_DREG, NFT_REG_1);
	put_number(b, NFTA_BITWISE_LEN, 1);
	put_value(b, NFTA_BITWISE_MASK, &(uint8_t){ TH_SYN | TH_ACK }, 1);
	put_value(b, NFTA_BITWISE_XOR, &(uint8_t){ 0 }, 1);
	compare(b, NFT_CMP_EQ, &(uint8_t){ TH_SYN }, 1);
}

/* Each of these ends its rule. */

static void then_verdict(struct batch *b, int code, const char *chain)
{
	expression(b, "immediate");
	put_number(b, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);

	size_t data = request_open(&b->r, NFTA_IMMEDIATE_DATA);
	size_t verdict = request_open(&b->r, NFTA_DATA_VERDICT);

	put_number(b, NFTA_VERDICT_CODE, code);
	if (chain)
		put_text(b, NFTA_VERDICT_CHAIN, chain);
	request_close(&b->r, verdict);
	request_close(&b->r, data);
	end_rule(b);
}

static void then_accept(struct batch *b)
{
	then_verdict(b, NF_ACCEPT, NULL);
}

static void then_reject(struct batch *b, enum nft_reject_types with)
{
	expression(b, "reject");
	put_number(b, NFTA_REJECT_TYPE, with);
	REQUEST_PUT(&b->r, NFTA_REJECT_ICMP_CODE, uint8_t, NFT_REJECT_ICMPX_ADMIN_PROHIBITED);
	end_rule(b);
}

static void then_queue(struct batch *b)
{
	expression(b, "queue");
	REQUEST_PUT(&b->r, NFTA_QUEUE_NUM, uint16_t, htons(SYN_QUEUE));
	end_rule(b);
}

static void then_redirect(struct batch *b)
{
	load_value(b, NFT_REG_1, &(uint16_t){ htons(REDIRECT_PORT) }, sizeof(uint16_t));
	expression(b, "redir");
	put_number(b, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
	end_rule(b);
}

/* It leaves a packet of the other family as it is. */
static void then_dnat(struct batch *b, const char *address)
{
	struct ip ip;

	ip_parse(address, &ip);
	load_value(b, NFT_REG_1, ip.bytes, ip_size(&ip));
	load_value(b, NFT_REG_2, &(uint16_t){ htons(REDIRECT_PORT) }, sizeof(uint16_t));
	expression(b, "nat");
	put_number(b, NFTA_NAT_TYPE, NFT_NAT_DNAT);
	put_number(b, NFTA_NAT_FAMILY, ip.family == AF_INET ? NFPROTO_IPV4 : NFPROTO_IPV6);
	put_number(b, NFTA_NAT_REG_ADDR_MIN, NFT_REG_1);
	put_number(b, NFTA_NAT_REG_PROTO_MIN, NFT_REG_2);
	end_rule(b);
}

static void add_screen(struct batch *b)
{
	static const uint8_t dns_protocols[] = { IPPROTO_TCP, IPPROTO_UDP };

	begin_chain(b, SCREEN);
	end(b);

	begin_rule(b, SCREEN);
	if_meta(b, NFT_META_MARK, REFUSED_MARK);
	then_reject(b, NFT_REJECT_TCP_RST);

	for (size_t i = 0; i < ARRAY_LEN(dns_protocols); i++) {
		begin_rule(b, SCREEN);
		if_protocol(b, dns_protocols[i]);
		if_port(b, DESTINATION_PORT_AT, DNS_PORT);
		then_accept(b);
	}

	begin_rule(b, SCREEN);
	if_first_syn(b);
	then_queue(b);

	begin_rule(b, SCREEN);
	if_protocol(b, IPPROTO_TCP);
	then_accept(b);

	begin_rule(b, SCREEN);
	then_reject(b, NFT_REJECT_ICMPX_UNREACH);
}

static void add_own(struct batch *b, int index)
{
	add_hooked_chain(b, OWN, NF_INET_LOCAL_OUT, PRIORITY_RAW);

	begin_rule(b, OWN);
	if_meta(b, NFT_META_OIF, LOOPBACK_INDEX);
	if_port(b, SOURCE_PORT_AT, REDIRECT_PORT);
	then_accept(b);

	begin_rule(b, OWN);
	if_meta(b, NFT_META_OIF, LOOPBACK_INDEX);
	expression(b, "notrack");
	then_accept(b);

	begin_rule(b, OWN);
	if_meta(b, NFT_META_OIF, index);
	then_verdict(b, NFT_GOTO, SCREEN);

	add_hooked_chain(b, TURN_OWN, NF_INET_LOCAL_OUT, PRIORITY_DSTNAT);
	begin_rule(b, TURN_OWN);
	if_meta(b, NFT_META_OIF, index);
	then_redirect(b);
}

/* A redirect would lead to each bridge's own address, and so need listeners on all addresses. */
static void add_passing(struct batch *b, int index)
{
	static const char *const addresses[] = { INTERFACE_ADDRESS4, INTERFACE_ADDRESS6 };

	add_hooked_chain(b, PASSING, NF_INET_PRE_ROUTING, PRIORITY_RAW);
	begin_rule(b, PASSING);
	if_passing_out(b, index);
	then_verdict(b, NFT_GOTO, SCREEN);

	add_hooked_chain(b, TURN_PASSING, NF_INET_PRE_ROUTING, PRIORITY_DSTNAT);
	for (size_t i = 0; i < ARRAY_LEN(addresses); i++) {
		begin_rule(b, TURN_PASSING);
		if_passing_out(b, index);
		then_dnat(b, addresses[i]);
	}
}

/* The kernel has answered each request, in a packet of its own, by the time that send() returns. */
static int commit(int fd, struct span batch)
{
	uint8_t packet[2 * sizeof(struct request)];
	struct nlmsghdr header;
	struct span body, rest;
	int32_t code = 0;
	ssize_t len;

	if (send(fd, batch.data, batch.len, 0) < 0)
		return -errno;
	while (code == 0 && (len = recv(fd, packet, sizeof(packet), MSG_DONTWAIT)) > 0) {
		struct cursor c = cursor_of(span_of(packet, len));

		if (netlink_next(&c, &header, &body) < 0 ||
		    netlink_split(body, &code, sizeof(code), &rest) < 0)
			return -EBADMSG;
	}
	return code;
}

int nftables_install(int index, struct error *err)
{
	cleanup_close int fd = netlink_open(NETLINK_NETFILTER, 0);
	struct batch b = { .bytes = BUF_INIT(BATCH_MAX), .error = MIN(fd, 0) };

	add_bracket(&b, NFNL_MSG_BATCH_BEGIN);
	begin(&b, NFT_MSG_NEWTABLE);
	put_text(&b, NFTA_TABLE_NAME, TABLE);
	end(&b);
	add_screen(&b);
	add_own(&b, index);
	add_passing(&b, index);
	add_bracket(&b, NFNL_MSG_BATCH_END);

	int r = b.error ?: commit(fd, buf_span(&b.bytes));

	buf_done(&b.bytes);
	return r < 0 ? fail(err, r, "install the rules of nftables: %s", strerror(-r)) : 0;
}
