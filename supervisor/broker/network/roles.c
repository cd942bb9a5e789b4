#include "supervisor/broker/network/roles.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "lib/aws/role_msg.h"
#include "lib/clock.h"
#include "lib/egress/link_msg.h"
#include "lib/linux/sealed.h"
#include "lib/sha256.h"
#include "supervisor/broker/network/secrets.h"
#include "supervisor/broker/tell.h"

/* For one sandbox: each of its roles once. */
#define ASKS_PER_MINUTE CREDENTIALS_MAX
#define MINUTE_MS 60000

void roles_conceal(const struct broker *b, struct credential *c, char digest[DIGEST_SIZE])
{
	struct sha256 sha;

	sha256_init(&sha);
	sha256_add(&sha, c->placeholder, strlen(c->placeholder) + 1);
	sha256_add(&sha, b->ceiling.aws.sts, strlen(b->ceiling.aws.sts) + 1);
	sha256_add(&sha, c->value.data, c->value.len);
	sha256_finish(&sha, digest);
	c->value = span_text(digest);
}

static int take_turn(struct link *link, struct error *why)
{
	uint64_t now_ms = monotonic_ms();

	if (now_ms >= link->assumed.until_ms)
		link->assumed = (struct ration){ .until_ms = now_ms + MINUTE_MS };
	if (link->assumed.used == ASKS_PER_MINUTE)
		return fail(why, -EBUSY, "a sandbox can assume roles %d times a minute",
			    ASKS_PER_MINUTE);
	link->assumed.used++;
	return 0;
}

/* Only a stored secret can be a role. */
static bool find_name(const struct wish *wish, const char *placeholder, struct credential *c)
{
	static struct egress_wish w;

	wish_open(wish, &w);
	for (uint32_t i = 0; i < w.credential_count; i++)
		if (w.credentials[i].stored &&
		    strcmp(w.credentials[i].placeholder, placeholder) == 0)
			memcpy(c->name, w.credentials[i].name, sizeof(c->name));
	wish_close(&w);
	return c->name[0];
}

static int find_role(struct broker *b, const struct link *link, const char *placeholder,
		     struct credential *c, struct error *why)
{
	if (!link->wish || !find_name(link->wish, placeholder, c))
		return fail(why, -ENOENT, "the sandbox has no such secret");
	if (!secrets_fill(b, link->tenant, c, why))
		return -ENOENT;
	if (c->kind != CREDENTIAL_AWS)
		return fail(why, -ENOENT, "the secret is no longer a role");
	if (c->expires_ms && realtime_ms() >= c->expires_ms)
		return fail(why, -EKEYEXPIRED, "the secret has expired");
	return b->ceiling.aws.sts[0] ? 0 : fail(why, -ENOTSUP, "the node has no egress.aws.sts");
}

static int seal(const struct broker *b, const struct link *link, const struct credential *c)
{
	struct role_request request = { .keys = c->value, .ca = b->ceiling.ca };
	cleanup_wipe struct buf bytes = BUF_INIT(ROLE_REQUEST_BYTES_MAX);

	memcpy(request.role, c->role, sizeof(request.role));
	memcpy(request.sandbox, link->sandbox, sizeof(request.sandbox));
	snprintf(request.tenant, sizeof(request.tenant), "%s", link->tenant);
	memcpy(request.sts, b->ceiling.aws.sts, sizeof(request.sts));
	memcpy(request.region, b->ceiling.aws.region, sizeof(request.region));
	memcpy(request.metadata, b->ceiling.aws.metadata, sizeof(request.metadata));

	/* If it grew, it would leave the keys behind. */
	int r = buf_reserve(&bytes, bytes.max) ?:
						 wire_encode(role_request_fields, &request, &bytes);

	return r ?: sealed_new(buf_span(&bytes));
}

static int record(struct broker *b, const struct link *link, const struct credential *c,
		  struct error *why)
{
	const struct peer owner = peer_of_tenant(link->tenant);
	const struct operation op = { .kind = OPERATION_ASSUME,
				      .peer = &owner,
				      .sandbox = link->sandbox,
				      .detail = c->role };
	struct refusal refusal;

	return authorise(b->audit, b->trust, &op, &refusal) ?
		       0 :
		       fail(why, -EIO, "%.400s", refusal.message);
}

static int pass_to_core(struct broker *b, struct link *link, const char *placeholder, int answer,
			struct error *why)
{
	static const struct core_msg m = { .type = CORE_ASSUME };
	struct pollfd core = { .fd = b->core_fd, .events = POLLOUT };
	struct credential c = { .name = "" };
	int r = take_turn(link, why) ?: find_role(b, link, placeholder, &c, why);

	if (r < 0)
		return r;
	/* It is writable while three quarters empty: that room is for what must not be lost. */
	if (poll(&core, 1, 0) != 1)
		return fail(why, -EBUSY, "the node is too busy");

	cleanup_close int sealed = seal(b, link, &c);

	if (sealed < 0)
		return fail(why, sealed, "make the request: %s", strerror(-sealed));
	if ((r = record(b, link, &c, why)) == 0)
		tell_core(b, &m, &(struct channel_fds){ { sealed, answer }, 2 });
	return r;
}

void roles_assume(struct broker *b, struct link *link, const char *placeholder)
{
	static struct link_msg m = { .type = LINK_KEYS };
	cleanup_fds struct channel_fds ends = { .count = 0 };
	struct error why;

	if (channel_pair(ends.fd) < 0)
		return;
	ends.count = 2;
	snprintf(m.placeholder, sizeof(m.placeholder), "%s", placeholder);
	/* One way only: core will close its end, which would block on a socket that lingers in it. */
	if (shutdown(ends.fd[0], SHUT_WR) == 0 &&
	    channel_send(link->fd, link_msg_fields, &m,
			 &(struct channel_fds){ { ends.fd[0] }, 1 }) == 0 &&
	    pass_to_core(b, link, placeholder, ends.fd[1], &why) < 0)
		role_refuse(ends.fd[1], why.text);
}
