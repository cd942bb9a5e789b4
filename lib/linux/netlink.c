#include "lib/linux/netlink.h"

#include <assert.h>
#include <sys/socket.h>

#include "lib/util.h"

/* The kernel fills no larger packet. */
#define PACKET_BYTES (32 * KIB)

static void append(struct request *r, const void *data, size_t len)
{
	assert(NLMSG_ALIGN(len) <= sizeof(r->bytes) - r->len);
	memcpy(r->bytes + r->len, data, len);
	r->len += NLMSG_ALIGN(len);
	memcpy(r->bytes, &(uint32_t){ r->len }, sizeof(uint32_t));
}

void request_init(struct request *r, uint16_t type, uint16_t flags, const void *header, size_t len)
{
	struct nlmsghdr first = { .nlmsg_type = type,
				  .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags };

	*r = (struct request){};
	append(r, &first, sizeof(first));
	append(r, header, len);
}

void request_put(struct request *r, uint16_t type, const void *data, size_t len)
{
	struct rtattr header = { .rta_len = sizeof(header) + len, .rta_type = type };

	append(r, &header, sizeof(header));
	append(r, data, len);
}

size_t request_open(struct request *r, uint16_t type)
{
	size_t opened = r->len;

	request_put(r, type, "", 0);
	return opened;
}

void request_close(struct request *r, size_t opened)
{
	memcpy(r->bytes + opened, &(uint16_t){ r->len - opened }, sizeof(uint16_t));
}

/* Takes len bytes and the padding after them, which the last item may lack. */
static int take_padded(struct cursor *c, size_t len, struct span *out)
{
	struct span padding;

	return cursor_take(c, len, out) ?:
		       cursor_take(c, MIN(NLMSG_ALIGN(len) - len, c->left), &padding);
}

static int take_header(struct cursor *c, void *header, size_t len)
{
	struct span bytes;

	if (take_padded(c, len, &bytes) != 0)
		return -EBADMSG;
	memcpy(header, bytes.data, len);
	return 0;
}

int netlink_split(struct span body, void *header, size_t len, struct span *attributes)
{
	struct cursor c = cursor_of(body);

	return take_header(&c, header, len) ?: cursor_take(&c, c.left, attributes);
}

struct span attribute(struct span attributes, uint16_t type)
{
	struct cursor c = cursor_of(attributes);
	struct rtattr header;
	struct span value;

	while (take_header(&c, &header, sizeof(header)) == 0 && header.rta_len >= sizeof(header) &&
	       take_padded(&c, header.rta_len - sizeof(header), &value) == 0)
		if ((header.rta_type & NLA_TYPE_MASK) == type)
			return value;
	return span_text("");
}

uint32_t attribute_number(struct span attributes, uint16_t type)
{
	struct cursor c = cursor_of(attribute(attributes, type));
	uint64_t number = 0;

	cursor_uint(&c, MIN(c.left, sizeof(uint32_t)), &number);
	return number;
}

int netlink_next(struct cursor *packet, struct nlmsghdr *header, struct span *body)
{
	return take_header(packet, header, sizeof(*header)) ?:
		       take_padded(packet, header->nlmsg_len - sizeof(*header), body);
}

int netlink_open(int protocol, uint32_t groups)
{
	struct sockaddr_nl self = { .nl_family = AF_NETLINK, .nl_groups = groups };
	cleanup_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);

	if (fd < 0 || bind(fd, (struct sockaddr *)&self, sizeof(self)) < 0)
		return -errno;
	return take_fd(&fd);
}

/* No one but the kernel writes to the socket: that takes CAP_NET_ADMIN. */
int netlink_ask(int fd, const struct request *r, netlink_each_fn *each, void *context)
{
	static uint8_t packet[PACKET_BYTES];
	bool interrupted = false;

	if (send(fd, r->bytes, r->len, 0) < 0)
		return -errno;
	for (;;) {
		ssize_t len = recv(fd, packet, sizeof(packet), 0);

		if (len < 0)
			return -errno;
		for (struct cursor c = cursor_of(span_of(packet, len)); c.left > 0;) {
			struct nlmsghdr header;
			struct span body, rest;
			int32_t code;

			if (netlink_next(&c, &header, &body) < 0)
				return -EBADMSG;
			interrupted |= (header.nlmsg_flags & NLM_F_DUMP_INTR) != 0;
			if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
				return netlink_split(body, &code, sizeof(code), &rest) ?:
					       interrupted			       ? -EAGAIN :
											 code;
			if (each)
				each(body, context);
		}
	}
}
