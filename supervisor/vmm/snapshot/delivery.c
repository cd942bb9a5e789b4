#include "supervisor/vmm/snapshot/delivery.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/msg/channel.h"

/* The depot syncs last, and may take a millisecond longer for each so many bytes. */
#define BYTES_PER_MS (32 * KIB)
#define PING_EVERY_MS 1000

static void take_ping(const struct delivery *d)
{
	struct vmm_msg m;

	if (d->core >= 0)
		channel_receive(d->core, vmm_msg_fields, &m, NULL);
}

static int await(const struct delivery *d, int fd, short events, struct error *err)
{
	int wait_ms = d->patience_ms + (int)(d->sent_bytes / BYTES_PER_MS);

	for (int left_ms = wait_ms; left_ms > 0; left_ms -= PING_EVERY_MS) {
		take_ping(d);
		if (poll(&(struct pollfd){ .fd = fd, .events = events }, 1,
			 MIN(left_ms, PING_EVERY_MS)) != 0)
			return 0;
	}
	return fail(err, -ETIMEDOUT, "the state disk took none of the save for %d s",
		    wait_ms / 1000);
}

/* Returns 1 if the depot has said that, 0 if it has said nothing, or -EPIPE. */
static int hear(const struct delivery *d, enum vmm_msg_type expected)
{
	struct vmm_msg m;
	int r = channel_receive(d->channel, vmm_msg_fields, &m, NULL);

	if (r == -EAGAIN)
		return 0;
	return r == 0 && m.type == expected ? 1 : -EPIPE;
}

int delivery_is_wanted(struct delivery *d)
{
	return hear(d, VMM_SAVE);
}

static int tell(struct delivery *d, const struct vmm_msg *m, const struct channel_fds *fds,
		struct error *err)
{
	int r;

	while ((r = channel_send(d->channel, vmm_msg_fields, m, fds)) == -EAGAIN)
		if ((r = await(d, d->channel, POLLOUT, err)) < 0)
			return r;
	return r < 0 ? fail(err, r, "write to the depot: %s", strerror(-r)) : 0;
}

int delivery_pass(struct delivery *d, enum save_file which, int fd, struct error *err)
{
	return tell(d, &(struct vmm_msg){ VMM_FILE, .file.which = which },
		    &(struct channel_fds){ { fd }, 1 }, err);
}

int delivery_begin(struct delivery *d, enum save_file which, uint64_t bytes, struct error *err)
{
	return tell(d, &(struct vmm_msg){ VMM_BYTES, .file = { which, bytes } }, NULL, err);
}

int delivery_write(struct delivery *d, struct iov bytes, struct error *err)
{
	int r = 0;

	take_ping(d);
	while (r == 0 && bytes.bytes > 0) {
		struct holder depot = { .fd = d->stream };

		d->sent_bytes += holder_write(&depot, &bytes);
		if (depot.deaf)
			return fail(err, -EPIPE, "the depot has stopped reading");
		if (depot.full)
			r = await(d, d->stream, POLLOUT, err);
	}
	return r;
}

int delivery_conclude(struct delivery *d, struct error *err)
{
	int r = tell(d, &(struct vmm_msg){ .type = VMM_SAVED }, NULL, err), verdict = 0;

	while (r == 0 && (verdict = hear(d, VMM_FINISH)) == 0)
		r = await(d, d->channel, POLLIN, err);
	if (r == -ETIMEDOUT) {
		/* Either the depot's word is here, or it will learn that it came too late. */
		shutdown(d->channel, SHUT_RD);
		verdict = hear(d, VMM_FINISH);
	}
	return verdict > 0 ? 1 : r;
}

void delivery_end(struct delivery *d, const struct error *failure)
{
	struct vmm_msg m = { .type = VMM_FAILED };

	if (failure) {
		memcpy(m.problem, failure->text, sizeof(m.problem));
		channel_send(d->channel, vmm_msg_fields, &m, NULL);
	}
	/* The broker may still hold a copy, and the depot must know before the guest runs. */
	shutdown(d->channel, SHUT_RDWR);
	close_fd(&d->channel);
	close_fd(&d->stream);
	d->sent_bytes = 0;
}
