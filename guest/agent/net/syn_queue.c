#include "guest/agent/net/syn_queue.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>

#include "guest/agent/net/loop.h"
#include "guest/agent/net/nftables.h"
#include "lib/linux/netlink.h"

/* Past either of these the kernel drops a SYN, and its sender tries again in a second. */
#define QUEUED_MAX 4096
#define BACKLOG_BYTES MIB
#define COPIED_BYTES 256
#define PACKETS_PER_TURN 64

static struct watch queue;
static syn_fn *on_held;

static void begin(struct request *r, uint16_t type)
{
	struct nfgenmsg header = { .res_id = htons(SYN_QUEUE) };

	request_init(r, NFNL_SUBSYS_QUEUE << 8 | type, 0, &header, sizeof(header));
}

void syn_queue_decide(uint32_t id, enum verdict verdict)
{
	/* A refused one goes through the rules again, where its mark earns it the reset. */
	static const uint32_t codes[] = {
		[VERDICT_PASS] = NF_ACCEPT,
		[VERDICT_REFUSE] = NF_REPEAT,
		[VERDICT_DROP] = NF_DROP,
	};
	struct nfqnl_msg_verdict_hdr header = { htonl(codes[verdict]), htonl(id) };
	struct request r;

	begin(&r, NFQNL_MSG_VERDICT);
	request_put(&r, NFQA_VERDICT_HDR, &header, sizeof(header));
	if (verdict == VERDICT_REFUSE)
		REQUEST_PUT(&r, NFQA_MARK, uint32_t, htonl(REFUSED_MARK));
	send(queue.fd, r.bytes, r.len, 0);
}

static void take_packet(struct span body)
{
	struct nfgenmsg header;
	struct span attributes;
	struct syn syn;

	if (netlink_split(body, &header, sizeof(header), &attributes) < 0)
		return;

	uint32_t id = ntohl(attribute_number(attributes, NFQA_PACKET_HDR));

	if (syn_parse(attribute(attributes, NFQA_PAYLOAD), &syn) < 0)
		syn_queue_decide(id, VERDICT_REFUSE);
	else
		on_held(id, &syn);
}

/* The acknowledgements of verdicts come this way too, and are passed over. */
static void on_queue(struct watch *w)
{
	uint8_t packet[4 * COPIED_BYTES];
	struct nlmsghdr header;
	struct span body;
	ssize_t len;

	for (int i = 0;
	     i < PACKETS_PER_TURN && (len = recv(w->fd, packet, sizeof(packet), MSG_DONTWAIT)) > 0;
	     i++) {
		struct cursor c = cursor_of(span_of(packet, len));

		if (netlink_next(&c, &header, &body) == 0 &&
		    header.nlmsg_type == (NFNL_SUBSYS_QUEUE << 8 | NFQNL_MSG_PACKET))
			take_packet(body);
	}
}

static int bind_queue(int fd)
{
	struct nfqnl_msg_config_cmd command = { .command = NFQNL_CFG_CMD_BIND };
	struct nfqnl_msg_config_params copy = { htonl(COPIED_BYTES), NFQNL_COPY_PACKET };
	struct request r;

	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ BACKLOG_BYTES }, sizeof(int)) < 0)
		return -errno;
	begin(&r, NFQNL_MSG_CONFIG);
	request_put(&r, NFQA_CFG_CMD, &command, sizeof(command));
	request_put(&r, NFQA_CFG_PARAMS, &copy, sizeof(copy));
	REQUEST_PUT(&r, NFQA_CFG_QUEUE_MAXLEN, uint32_t, htonl(QUEUED_MAX));
	return netlink_ask(fd, &r, NULL, NULL);
}

int syn_queue_start(syn_fn *held, struct error *err)
{
	int fd = netlink_open(NETLINK_NETFILTER, 0);
	int r = fd < 0 ? fd : watch_input(&queue, fd, on_queue) ?: bind_queue(fd);

	on_held = held;
	return r < 0 ? fail(err, r, "open the queue of connections: %s", strerror(-r)) : 0;
}
