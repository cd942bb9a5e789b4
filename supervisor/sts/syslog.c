#include "supervisor/sts/syslog.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/clock.h"
#include "lib/text/json_bytes.h"
#include "supervisor/sts/call.h"

#define FACILITY_AUDIT 13
#define SEVERITY_NOTICE 5
#define SEVERITY_INFO 6
#define TIME_MAX 32
#define BATCH_BYTES (256 * KIB)
#define STALL_MS 30000
#define ACK_LOOK_MS 5

/* A damaged record's must not reach into the fields after it. */
static const char *time_of(const json_t *record)
{
	const char *text = json_string_value(json_object_get(record, "time")) ?: "";
	size_t len = strspn(text, "0123456789-:.TZ");

	return len > 0 && len <= TIME_MAX && !text[len] ? text : "-";
}

int syslog_put_frame(struct buf *out, const char *node, struct span record)
{
	cleanup_json json_t *fields = json_loadb((const char *)record.data, record.len,
						 JSON_ALLOW_NUL, NULL);
	const char *outcome = json_string_value(json_object_get(fields, "outcome")) ?: "";
	bool stands_out = strcmp(outcome, "refused") == 0 || strcmp(outcome, "held") == 0;
	char head[NODE_NAME_SIZE + TIME_MAX + 32], length[24];
	size_t head_len =
		snprintf(head, sizeof(head), "<%d>1 %s %s kiln - audit - ",
			 8 * FACILITY_AUDIT + (stands_out ? SEVERITY_NOTICE : SEVERITY_INFO),
			 time_of(fields), node);
	size_t length_len = snprintf(length, sizeof(length), "%zu ", head_len + record.len);

	return buf_put(out, length, length_len)	    ?:
		       buf_put(out, head, head_len) ?:
						      buf_put(out, record.data, record.len);
}

/* A collector says nothing, so whatever it does say is dropped. */
static int check_alive(struct tls *t, struct error *err)
{
	uint8_t bytes[4096];
	ssize_t len = tls_read(t, bytes, sizeof(bytes), err);

	if (len == 0)
		return fail(err, -ECONNRESET, "the collector closed the connection");
	return len < 0 && len != -EAGAIN ? (int)len : 0;
}

/* The protocol has no receipts, so TCP's have to do. */
static int deliver(struct tls *t, int fd, struct span bytes, struct error *err)
{
	uint64_t moved_ms = monotonic_ms();
	size_t before = SIZE_MAX;
	int r = tls_write(t, bytes, err), unacknowledged;

	while (r == 0 && (r = tls_flush(t, err) ?: check_alive(t, err)) == 0) {
		if (ioctl(fd, SIOCOUTQ, &unacknowledged) < 0)
			return fail(err, -errno, "look at the connection: %m");

		size_t left = tls_unsent(t) + unacknowledged;

		if (left == 0)
			break;
		if (left < before)
			moved_ms = monotonic_ms();
		if (monotonic_ms() - moved_ms >= STALL_MS)
			return fail(err, -ETIMEDOUT, "the collector took nothing for %d s",
				    STALL_MS / 1000);
		before = left;
		poll(NULL, 0, ACK_LOOK_MS);
	}
	return r;
}

static int gather(struct round *r, struct buf *batch, struct error *err)
{
	struct span record;
	int result = 0;

	batch->len = 0;
	while (batch->len < BATCH_BYTES && (result = round_next(r, &record, err)) > 0)
		if (syslog_put_frame(batch, r->order.node, record) < 0)
			return fail(err, -ENOMEM, "out of memory");
	return MIN(result, 0);
}

/* Returns only on failure. */
static void ship(struct round *r, struct tls *t, int fd, struct error *err)
{
	cleanup_buf struct buf batch = BUF_INIT(BATCH_BYTES + 2 * AUDIT_RECORD_MAX);

	while (gather(r, &batch, err) == 0) {
		uint64_t settled = r->settled;

		if (batch.len == 0)
			poll(NULL, 0, HERALD_LOOK_MS);
		if ((batch.len == 0 ? check_alive(t, err) : deliver(t, fd, buf_span(&batch), err)) <
		    0)
			return;
		round_note_sent(r);
		if (r->settled > settled)
			round_succeed(r);
	}
}

_Noreturn void syslog_ship(struct round *r)
{
	for (struct error err;; round_fail(r, &err)) {
		uint64_t deadline_ms = monotonic_ms() + STALL_MS;
		cleanup_close int fd = call_connect(&r->order.server, deadline_ms, &err);
		struct tls *t = NULL;

		if (fd >= 0 && tls_new(r->tls, fd, r->order.server.host, &t, &err) == 0 &&
		    call_shake_hands(t, fd, deadline_ms, &err) == 0)
			ship(r, t, fd, &err);
		tls_free(t);
		round_rewind(r);
	}
}
