/*
 * What root in a guest can do without its agent. usage: bypass COMMAND
 *   flush               removes all of the guest's nftables rules
 *   ask [HOST PORT]...  opens each on the vsock, or with port 0 looks it up; prints the answers
 *   garbage COUNT       sends random bytes on that many streams; prints how many were closed
 *   flood COUNT         looks up that many names under flood.test; prints how many were denied
 *   stall HOST PORT N   opens N connections and reads none; prints how many, and waits
 */
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "lib/egress/relay_msg.h"

static int flush(void)
{
	struct request {
		struct nlmsghdr header;
		struct nfgenmsg body;
	} batch[3];
	const uint16_t types[] = { NFNL_MSG_BATCH_BEGIN,
				   NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_DELTABLE,
				   NFNL_MSG_BATCH_END };
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} answer;
	cleanup_close int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);

	for (size_t i = 0; i < ARRAY_LEN(batch); i++)
		batch[i] = (struct request){
			{ sizeof(batch[i]), types[i], NLM_F_REQUEST | (i == 1 ? NLM_F_ACK : 0), i,
			  0 },
			{ .res_id = htons(NFNL_SUBSYS_NFTABLES) },
		};
	return write(fd, batch, sizeof(batch)) < 0 || read(fd, &answer, sizeof(answer)) < 0 ||
	       answer.body.error != 0;
}

static int call(void)
{
	const struct sockaddr_vm host = { .svm_family = AF_VSOCK,
					  .svm_cid = VMADDR_CID_HOST,
					  .svm_port = EGRESS_PORT };
	int fd = socket(AF_VSOCK, SOCK_STREAM, 0);

	if (fd < 0 || connect(fd, (const struct sockaddr *)&host, sizeof(host)) < 0) {
		perror("call the host");
		exit(1);
	}
	return fd;
}

/* Returns the stream, with its first answer in m. */
static int ask(const char *host, uint16_t port, struct relay_msg *m)
{
	cleanup_buf struct buf bytes = BUF_INIT(RELAY_FRAME_MAX);
	int fd = call();

	*m = (struct relay_msg){ .type = port ? RELAY_OPEN : RELAY_LOOK_UP };
	snprintf(port ? m->open.host : m->look_up.name, HOST_NAME_SIZE, "%s", host);
	*(port ? &m->open.port : &m->look_up.record_type) = port ?: 1;
	if (relay_put(&bytes, m) < 0 || buf_flush(&bytes, fd) < 0)
		exit(1);
	while (relay_take(buf_span(&bytes), m) <= 0)
		if (buf_read(&bytes, fd, KIB) <= 0)
			exit(1);
	return fd;
}

static void ask_each(char **words)
{
	static const char *const types[RELAY_MSG_TYPES] = {
		[RELAY_FOUND] = "found",	 [RELAY_NO_NAME] = "no name",
		[RELAY_CONNECTED] = "connected", [RELAY_DENIED] = "denied",
		[RELAY_FAILED] = "failed",
	};
	struct relay_msg m;

	/* Connections stay open to the end. */
	for (; words[0] && words[1]; words += 2) {
		ask(words[0], strtoul(words[1], NULL, 10), &m);
		printf("%s: %s\n", types[m.type], m.type >= RELAY_DENIED ? m.why : "");
	}
}

static bool is_closed_after_garbage(void)
{
	cleanup_close int fd = call();
	char bytes[KIB];

	if (getrandom(bytes, sizeof(bytes), 0) < 0)
		exit(1);
	send(fd, bytes, sizeof(bytes), MSG_NOSIGNAL);
	return read(fd, bytes, sizeof(bytes)) <= 0;
}

static bool is_denied(long number)
{
	struct relay_msg m;
	char name[64];

	snprintf(name, sizeof(name), "n%ld.flood.test", number);
	close(ask(name, 0, &m));
	return m.type == RELAY_DENIED;
}

static void stall(const char *host, uint16_t port, long wanted)
{
	struct relay_msg m;
	long count = 0;

	while (wanted-- > 0) {
		ask(host, port, &m);
		count += m.type == RELAY_CONNECTED;
	}
	dprintf(STDOUT_FILENO, "%ld\n", count);
	getchar();
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	long count = 0;

	if (strcmp(command, "flush") == 0)
		return flush();
	if (strcmp(command, "ask") == 0) {
		ask_each(argv + 2);
	} else if (strcmp(command, "stall") == 0 && argc == 5) {
		stall(argv[2], strtoul(argv[3], NULL, 10), strtol(argv[4], NULL, 10));
	} else if (argc == 3) {
		for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
			count += strcmp(command, "flood") == 0 ? is_denied(i) :
								 is_closed_after_garbage();
		printf("%ld\n", count);
	} else {
		return 2;
	}
	return 0;
}
