#include "supervisor/egress/socks.h"

#define VERSION 5
#define LOGIN_VERSION 1
#define COMMAND_CONNECT 1

enum {
	METHOD_NONE = 0,
	METHOD_PASSWORD = 2
};
enum {
	ADDRESS_V4 = 1,
	ADDRESS_NAME = 3,
	ADDRESS_V6 = 4
};

static int garbled(struct error *why)
{
	return fail(why, -EPROTO, "the proxy does not speak SOCKS5");
}

/* With a user, only that is offered: a proxy that asks for no password may be the wrong one. */
static uint8_t method_for(const struct egress_proxy *proxy)
{
	return proxy->user[0] || proxy->password[0] ? METHOD_PASSWORD : METHOD_NONE;
}

static int put_counted(struct buf *out, const char *text)
{
	uint8_t len = strlen(text);

	return buf_put(out, &len, 1) ?: buf_put(out, text, len);
}

static int put_request(enum socks_step step, const struct egress_proxy *proxy,
		       const struct target *target, struct buf *out)
{
	const struct ip *ip = &target->address;
	const uint8_t greeting[] = { VERSION, 1, method_for(proxy) }, login = LOGIN_VERSION;
	const uint8_t request[] = { VERSION, COMMAND_CONNECT, 0,
				    ip->family == AF_INET ? ADDRESS_V4 : ADDRESS_V6 };
	const uint16_t port = htons(target->port);

	if (step == SOCKS_GREETED)
		return buf_put(out, greeting, sizeof(greeting));
	if (step == SOCKS_LOGGING_IN)
		return buf_put(out, &login, 1) || put_counted(out, proxy->user) ||
		       put_counted(out, proxy->password);
	return buf_put(out, request, sizeof(request)) || buf_put(out, ip->bytes, ip_size(ip)) ||
	       buf_put(out, &port, sizeof(port));
}

static const char *refusal(uint64_t code)
{
	static const char *const causes[] = {
		[2] = "its rules forbid it",
		[3] = "the network is unreachable",
		[4] = "the host is unreachable",
		[5] = "the connection was refused",
		[6] = "it timed out",
		[7] = "it has no CONNECT",
		[8] = "it has no such address type",
	};

	return code < ARRAY_LEN(causes) && causes[code] ? causes[code] : "it failed";
}

static int take_bound_address(struct cursor *c, struct error *why)
{
	uint64_t reserved, type, len;
	struct span address;

	if (cursor_uint(c, 1, &reserved) < 0 || cursor_uint(c, 1, &type) < 0)
		return -EAGAIN;
	if (type != ADDRESS_V4 && type != ADDRESS_V6 && type != ADDRESS_NAME)
		return garbled(why);
	len = type == ADDRESS_V4 ? 4 : 16;
	if (type == ADDRESS_NAME && cursor_uint(c, 1, &len) < 0)
		return -EAGAIN;
	return cursor_take(c, len + sizeof(uint16_t), &address) < 0 ? -EAGAIN : 0;
}

/* Returns the next step, or a negative errno. */
static int take_reply(enum socks_step step, const struct egress_proxy *proxy, struct cursor *c,
		      struct error *why)
{
	uint64_t version, code;

	if (step == SOCKS_START)
		return SOCKS_GREETED;
	if (cursor_uint(c, 1, &version) < 0 || cursor_uint(c, 1, &code) < 0)
		return -EAGAIN;
	if (step == SOCKS_LOGGING_IN)
		return code ? fail(why, -EPERM, "the proxy refused the user or the password") :
			      SOCKS_CONNECTING;
	if (version != VERSION)
		return garbled(why);
	if (step == SOCKS_GREETED && code != method_for(proxy))
		return fail(why, -EPERM, "the proxy takes no client %s a user and a password",
			    method_for(proxy) == METHOD_NONE ? "without" : "with");
	if (step == SOCKS_GREETED)
		return code == METHOD_NONE ? SOCKS_CONNECTING : SOCKS_LOGGING_IN;
	if (code)
		return fail(why, -EHOSTUNREACH, "the proxy did not connect: %s", refusal(code));
	return take_bound_address(c, why) ?: SOCKS_THROUGH;
}

int socks_advance(enum socks_step *step, const struct egress_proxy *proxy,
		  const struct target *target, struct side *side, struct error *why)
{
	while (*step != SOCKS_THROUGH) {
		struct cursor c = cursor_of(buf_span(&side->in));
		int next = take_reply(*step, proxy, &c, why);

		if (next == -EAGAIN && side->in_ended)
			return fail(why, -ECONNRESET, "the proxy closed the connection");
		if (next < 0)
			return next;
		buf_drop(&side->in, side->in.len - c.left);
		*step = next;
		if (next != SOCKS_THROUGH && put_request(next, proxy, target, &side->out) != 0)
			return fail(why, -ENOMEM, "egress is out of memory");
	}
	return 0;
}
