#include "supervisor/sts/herald.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "lib/clock.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/text/json_bytes.h"
#include "supervisor/sts/bookmark.h"
#include "supervisor/sts/syscalls.h"
#include "supervisor/sts/syslog.h"
#include "supervisor/sts/webhook.h"

/* By then the record is on our own disk, and a server that is about to drop it has hung up. */
#define SETTLE_MS 1000
#define RETRY_FIRST_MS 500U
#define RETRY_MAX_MS 15000U

static const struct syscall_rule herald_syscalls[] = {
	CALLER_SYSCALLS,
	/* The log, the bookmark and the console. */
	ALLOW_IF(openat, 2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY),
	ALLOW(fstat),
	ALLOW(lseek),
	ALLOW_IF(pwrite64, 0, UINT32_MAX, HERALD_FD_BOOKMARK),
	ALLOW_IF(write, 0, UINT32_MAX, STDERR_FILENO),
	/* What the collector has yet to acknowledge. */
	ALLOW_IOCTL(SIOCOUTQ),
};

int round_next(struct round *r, struct span *record, struct error *err)
{
	uint64_t before = r->reader.seq;
	int result = audit_reader_next(&r->reader, record);

	if (result < 0)
		return fail(err, result, "read the audit log: %s", strerror(-result));
	if (result > 0 && before > 0 && r->reader.seq > before + 1)
		log_line("the records from %llu to %llu have left the audit log unsent",
			 (unsigned long long)before + 1, (unsigned long long)r->reader.seq - 1);
	return result;
}

void round_note_sent(struct round *r)
{
	uint64_t now_ms = monotonic_ms();

	if (r->sent > r->settled && now_ms - r->sent_ms >= SETTLE_MS) {
		r->settled = r->sent;
		bookmark_write(HERALD_FD_BOOKMARK, r->settled);
	}
	if (r->sent == r->settled) {
		r->sent = r->reader.seq;
		r->sent_ms = now_ms;
	}
}

void round_rewind(struct round *r)
{
	int dir = r->reader.dir;

	audit_reader_done(&r->reader);
	audit_reader_init(&r->reader, dir, r->settled);
	r->sent = r->settled;
}

void round_fail(struct round *r, const struct error *err)
{
	if (strcmp(r->trouble.text, err->text) != 0)
		log_line("%s: %s; trying again", r->order.server.authority, err->text);
	r->trouble = *err;
	poll(NULL, 0, (int)MIN(RETRY_FIRST_MS << MIN(r->failures, 8), RETRY_MAX_MS));
	r->failures++;
}

void round_succeed(struct round *r)
{
	if (r->trouble.text[0])
		log_line("%s takes records again", r->order.server.authority);
	r->trouble.text[0] = '\0';
	r->failures = 0;
}

/* A bookmark past the log's end is of a log that has since been lost. */
static uint64_t first_place(int dir)
{
	uint64_t seq = bookmark_read(HERALD_FD_BOOKMARK);
	struct audit_reader reader;
	struct span record;

	audit_reader_init(&reader, dir, seq - (seq > 0));

	bool is_past_end = audit_reader_next(&reader, &record) == 0;

	audit_reader_done(&reader);
	return is_past_end ? 0 : seq;
}

static int start(struct round *r, struct error *err)
{
	static struct buf bytes = { .max = HERALD_ORDER_MAX };
	struct span roots = span_of(NULL, 0);
	int result = sealed_read(HERALD_FD_ORDER, &bytes) ?:
			     wire_decode(herald_order_fields, &r->order, buf_span(&bytes));

	if (result < 0)
		return fail(err, result, "read the order: %s", strerror(-result));
	result = json_seed(err) ?: tls_roots_map(HERALD_FD_ROOTS, &roots, err);
	if (result == 0)
		result = tls_config_new(TLS_WEB_CLIENT, &(struct tls_files){ .ca = r->order.ca },
					&r->tls, err);
	if (result < 0)
		return result;
	if (r->order.ca.len == 0)
		tls_config_add_roots(r->tls, roots);
	if ((r->reader.dir = open(HERALD_LOG_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fail(err, -errno, "open the audit log's directory: %m");
	if ((result = confine_syscalls(herald_syscalls, ARRAY_LEN(herald_syscalls), err)) < 0)
		return result;
	r->sent = r->settled = first_place(r->reader.dir);
	audit_reader_init(&r->reader, r->reader.dir, r->settled);
	return 0;
}

int herald_main(const char *name)
{
	static struct round round;
	struct error err;

	log_init(name);
	if (start(&round, &err) < 0) {
		log_line("%s", err.text);
		return EXIT_FAILURE;
	}
	(strcmp(name, "syslog") == 0 ? syslog_ship : webhook_announce)(&round);
	return EXIT_FAILURE;
}
