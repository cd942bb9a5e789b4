#include "supervisor/core/service/heralds.h"

#include <fcntl.h>

#include "lib/linux/sealed.h"
#include "lib/msg/herald_msg.h"
#include "supervisor/core/files.h"
#include "supervisor/core/service/net_jail.h"
#include "supervisor/core/service/service.h"

#define MEMORY_BYTES (32 * MIB)

_Static_assert(HERALD_FD_ORDER > SERVICE_FD_CORE, "its descriptors follow the channel");

static struct follower {
	const char *argv[3];
	const char *bookmark;
	struct service service;
	struct buf order;
} followers[HERALDS] = {
	[HERALD_SYSLOG] = { { "/sbin/kiln-sts", "syslog" }, .bookmark = AUDIT_DIR "/sent.syslog" },
	[HERALD_WEBHOOK] = { { "/sbin/kiln-sts", "webhook" },
			     .bookmark = AUDIT_DIR "/sent.webhook" },
};

static int open_files(struct jail *jail, struct error *err)
{
	const struct follower *f = jail->argument;
	int *fds = jail->fds;

	if ((fds[HERALD_FD_ORDER] = sealed_new(buf_span(&f->order))) < 0)
		return fail(err, -ENOMEM, "seal its order: %s", strerror(-fds[HERALD_FD_ORDER]));
	/* Without it, it only sends some records again. */
	fds[HERALD_FD_BOOKMARK] = open(f->bookmark, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
				       0600);
	return files_open_roots(&fds[HERALD_FD_ROOTS], err);
}

/* It is the log's owner, so as to read it, and sees it read-only. */
static void describe(struct jail *jail, const struct follower *f)
{
	static const struct jail_bind binds[] = {
		{ NET_ETC_DIR, "/etc", false },
		{ AUDIT_DIR, "/" HERALD_LOG_DIR, false },
		{},
	};

	jail->argv = f->argv;
	jail->user = USER_BROKER;
	jail->binds = binds;
	jail->node_network = true;
	jail->open_files = open_files;
	jail->argument = f;
}

static void describe_syslog(struct jail *jail)
{
	describe(jail, &followers[HERALD_SYSLOG]);
}

static void describe_webhook(struct jail *jail)
{
	describe(jail, &followers[HERALD_WEBHOOK]);
}

static bool heard(struct service *s, const struct core_msg *m, struct channel_fds *fds)
{
	(void)s;
	(void)m;
	(void)fds;
	return false;
}

void heralds_init(void)
{
	static const struct service_kind kinds[HERALDS] = {
		[HERALD_SYSLOG] = { "syslog", MEMORY_BYTES, 1, .describe = describe_syslog,
				    .heard = heard },
		[HERALD_WEBHOOK] = { "webhook", MEMORY_BYTES, 1, .describe = describe_webhook,
				     .heard = heard },
	};

	for (size_t i = 0; i < HERALDS; i++)
		followers[i].service = (struct service)SERVICE_INIT(&kinds[i]);
}

int heralds_order(const struct span orders[HERALDS])
{
	for (size_t i = 0; i < HERALDS; i++) {
		struct buf order = BUF_INIT(HERALD_ORDER_MAX);
		struct follower *f = &followers[i];

		if (span_equal(orders[i], buf_span(&f->order)))
			continue;
		if (buf_put(&order, orders[i].data, orders[i].len) < 0)
			return -ENOMEM;
		buf_done(&f->order);
		f->order = order;
		f->service.wanted = order.len > 0;
		f->service.backoff = (struct backoff){ .failures = 0 };
		service_restart(&f->service);
	}
	return 0;
}

uint64_t heralds_tend(uint64_t now_ms)
{
	uint64_t next_ms = NEVER;

	for (size_t i = 0; i < HERALDS; i++) {
		uint64_t due_ms = service_tend(&followers[i].service, now_ms);

		next_ms = MIN(next_ms, due_ms);
	}
	return next_ms;
}
