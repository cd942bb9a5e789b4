#include "guest/agent/net/nftables.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "lib/buf.h"
#include "lib/netlink.h"
#include "lib/util.h"

#define TABLE "kiln"
#define SCREEN "screen"
#define TURN "turn"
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

static void add_chain(struct batch *b, const char *name, const char *type, int priority)
{
	begin(b, NFT_MSG_NEWCHAIN);
	put_text(b, NFTA_CHAIN_TABLE, TABLE);
	put_text(b, NFTA_CHAIN_NAME, name);
	put_text(b, NFTA_CHAIN_TYPE, type);

	size_t hook = request_open(&b->r, NFTA_CHAIN_HOOK);

	put_number(b, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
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

static void if_meta(struct batch *b, enum nft_meta_keys key, enum nft_cmp_ops how, uint32_t value)
{
	load_meta(b, key);
	compare(b, how, &value, sizeof(value));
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

/* Each of these four ends its rule. */

static void then_accept(struct batch *b)
{
	expression(b, "immediate");
	put_number(b, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);

	size_t data = request_open(&b->r, NFTA_IMMEDIATE_DATA);
	size_t verdict = request_open(&b->r, NFTA_DATA_VERDICT);

	put_number(b, NFTA_VERDICT_CODE, NF_ACCEPT);
	request_close(&b->r, verdict);
	request_close(&b->r, data);
	end_rule(b);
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
	expression(b, "immediate");
	put_number(b, NFTA_IMMEDIATE_DREG, NFT_REG_1);
	put_value(b, NFTA_IMMEDIATE_DATA, &(uint16_t){ htons(REDIRECT_PORT) }, sizeof(uint16_t));
	expression(b, "redir");
	put_number(b, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
	end_rule(b);
}

static void add_screen(struct batch *b, int index)
{
	static const uint8_t dns_protocols[] = { IPPROTO_TCP, IPPROTO_UDP };

	add_chain(b, SCREEN, "filter", PRIORITY_RAW);

	begin_rule(b, SCREEN);
	if_meta(b, NFT_META_OIF, NFT_CMP_NEQ, index);
	if_port(b, SOURCE_PORT_AT, REDIRECT_PORT);
	then_accept(b);

	begin_rule(b, SCREEN);
	if_meta(b, NFT_META_OIF, NFT_CMP_NEQ, index);
	expression(b, "notrack");
	then_accept(b);

	begin_rule(b, SCREEN);
	if_meta(b, NFT_META_MARK, NFT_CMP_EQ, REFUSED_MARK);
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
	add_screen(&b, index);
	add_chain(&b, TURN, "nat", PRIORITY_DSTNAT);
	begin_rule(&b, TURN);
	if_meta(&b, NFT_META_OIF, NFT_CMP_EQ, index);
	then_redirect(&b);
	add_bracket(&b, NFNL_MSG_BATCH_END);

	int r = b.error ?: commit(fd, buf_span(&b.bytes));

	buf_done(&b.bytes);
	return r < 0 ? fail(err, r, "install the rules of nftables: %s", strerror(-r)) : 0;
}
