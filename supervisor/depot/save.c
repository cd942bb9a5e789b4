/* Takes a save from a vmm, which its guest may have taken over. */
#include <fcntl.h>
#include <poll.h>

#include "lib/msg/vmm_msg.h"
#include "lib/text/plain_text.h"
#include "supervisor/depot/common.h"
#include "supervisor/depot/request.h"
#include "supervisor/depot/stream.h"

struct intake {
	struct build *b;
	bool with_memory;
	struct stream channel, stream;
	bool seen[SAVE_FILES];
	int passed[SAVE_FILES];
	uint8_t *piece;
};

_Static_assert(PIECE_BYTES >= CHANNEL_MESSAGE_MAX, "a piece also takes a message");

static void intake_done(struct intake *in)
{
	for (int file = 0; file < SAVE_FILES; file++)
		close_fd(&in->passed[file]);
	free(in->piece);
}

static int take_bytes(struct intake *in, int file, uint64_t bytes, struct error *err)
{
	struct build *b = in->b;
	int r;

	if (bytes > file_bytes_max(file))
		return fail(err, FAIL_GUEST, "the vmm's %s is more than %llu MiB", file_name(file),
			    file_bytes_max(file) / MIB);
	if ((r = depot_within_quota(b->written_bytes + bytes, b->bytes_max, err)) < 0 ||
	    (r = depot_has_room(b->d, bytes, err)) < 0)
		return r;
	r = build_create(b, file, TENANT_MODE, err);
	for (uint64_t at = 0; r == 0 && at < bytes; at += PIECE_BYTES) {
		size_t len = MIN(PIECE_BYTES, bytes - at);

		if ((r = stream_read(&in->stream, in->piece, len)) < 0)
			return fail(err, FAIL_GUEST, "the vmm's stream of its %s %s",
				    file_name(file), stream_fate(r));
		r = build_write(b, file, at, span_of(in->piece, len), err);
	}
	return r;
}

static int take_file(struct intake *in, int file, int *fd, struct error *err)
{
	int flags = fcntl(*fd, F_GETFL);
	struct stat st;

	if (flags < 0 || (flags & (O_PATH | O_WRONLY)) || fstat(*fd, &st) < 0 ||
	    !S_ISREG(st.st_mode) || st.st_dev != in->b->d->device)
		return fail(err, FAIL_GUEST, "the vmm's %s is no readable file of the state disk",
			    file_name(file));
	/* A clone waits for what is dirty, and that can go out while the memory comes in. */
	if (flags & O_RDWR)
		sync_file_range(*fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	in->passed[file] = take_fd(fd);
	return 0;
}

/* Returns 1 while more is to come. Each word but the last brings another file, so few can come. */
static int hear_vmm(struct intake *in, struct error *err)
{
	cleanup_fds struct channel_fds fds = { .count = 0 };
	struct vmm_msg m;
	int r;

	do
		r = channel_receive_in(in->piece, in->channel.fd, vmm_msg_fields, &m, &fds);
	while (r == -EAGAIN && (r = stream_await(&in->channel, POLLIN) ?: -EAGAIN) == -EAGAIN);
	if (r == -EPIPE || r == -ETIMEDOUT)
		return fail(err, FAIL_GUEST, "the vmm's save %s", stream_fate(r));
	if (r == 0 && m.type == VMM_FAILED) {
		plain_text(err->text, sizeof(err->text), span_text(m.problem));
		return FAIL_GUEST;
	}
	if (r == 0 && m.type == VMM_SAVED)
		return 0;
	if (r < 0 || (m.type != VMM_FILE && m.type != VMM_BYTES))
		return fail(err, FAIL_GUEST, "the vmm sent a bad message");

	int file = (int)m.file.which;
	bool streamed = m.type == VMM_BYTES;

	if (in->seen[file] || streamed != file_is_summed(file) || fds.count != !streamed ||
	    (file_is_memory(file) && !in->with_memory))
		return fail(err, FAIL_GUEST,
			    "the vmm sent its %s twice, unasked or in the wrong way",
			    file_name(file));
	in->seen[file] = true;
	in->channel = (struct stream){ in->channel.fd, in->stream.stall_ms, 0 };
	r = streamed ? take_bytes(in, file, m.file.bytes, err) :
		       take_file(in, file, &fds.fd[0], err);
	return r < 0 ? r : 1;
}

/* Adds those files that the guest can write to, or else the others. */
static int add_passed(struct intake *in, bool writable, struct error *err)
{
	int r = 0;

	for (int file = 0; r == 0 && file < SAVE_FILES; file++) {
		int fd = in->passed[file];

		if (fd < 0 || writable != (file == SAVE_DISK || (fcntl(fd, F_GETFL) & O_RDWR)))
			continue;
		in->b->e.m.files[file].written = writable && file >= SAVE_BAY;
		r = writable ? build_clone(in->b, file, fd, TENANT_MODE, err) :
			       common_add(in->b, file, fd, err);
	}
	return r;
}

static int tell_vmm(const struct intake *in, enum vmm_msg_type type)
{
	const struct vmm_msg m = { .type = type, .with_memory = in->with_memory };

	return channel_send(in->channel.fd, vmm_msg_fields, &m, NULL);
}

/* A vmm that has waited too long says so, closes the channel, and lets its guest run. */
static int still_stopped(const struct intake *in, struct error *err)
{
	if (poll(&(struct pollfd){ .fd = in->channel.fd, .events = POLLIN }, 1, 0) == 0)
		return 0;
	return fail(err, FAIL_GUEST, "the sandbox went on, or ended, before its save was stored");
}

/* A sandbox that goes on must not also be paused. */
static int end_vmm(const struct intake *in, struct error *err)
{
	struct build *b = in->b;

	if (still_stopped(in, err) == 0 && tell_vmm(in, VMM_FINISH) == 0)
		return 0;
	if (trash_put(b->d, b->d->items, b->e.id) < 0)
		_exit(1);
	depot_commit(b->d->items);
	return still_stopped(in, err) ?: fail(err, FAIL_GUEST, "the vmm does not listen");
}

int serve_save(struct request *rq, struct error *err)
{
	struct build *b = &rq->built;
	__attribute__((cleanup(intake_done))) struct intake in = {
		.b = b,
		.with_memory = rq->m.item.has_memory,
		.channel = { rq->fds.fd[0], rq->d->first_word_ms, 0 },
		.stream = { rq->fds.fd[1], rq->d->stall_ms, 0 },
		.piece = malloc(PIECE_BYTES),
	};
	bool ends_vmm = rq->m.item.kind == ITEM_PAUSED;
	int r;

	for (int file = 0; file < SAVE_FILES; file++)
		in.passed[file] = -1;
	if (!in.piece)
		return fail(err, -ENOMEM, "take a save: %m");
	if ((r = depot_has_room(rq->d, 0, err)) < 0 || (r = build_begin(b, &rq->m, err)) < 0)
		return r;
	/* If it has closed the channel, its last word says why. */
	tell_vmm(&in, VMM_SAVE);
	while ((r = hear_vmm(&in, err)) > 0)
		;
	if (r < 0 || (r = add_passed(&in, true, err)) < 0 || (r = still_stopped(&in, err)) < 0)
		return r;
	/* Nothing that the guest does from here on can reach the save. */
	if (!ends_vmm)
		channel_fds_done(&rq->fds);
	if ((r = add_passed(&in, false, err)) < 0 || (r = build_measure(b, err)) < 0)
		return r;
	if (in.with_memory && !in.seen[SAVE_STATE])
		return fail(err, FAIL_GUEST, "the vmm's save lacks the file state");
	if (manifest_check(&b->e.m, err) < 0)
		return fail(err, FAIL_GUEST, "the vmm's save %s", err->text);
	if ((r = depot_within_quota(b->e.m.stored_bytes, b->bytes_max, err)) < 0 ||
	    (r = build_publish(b, false, err)) < 0)
		return r;
	return ends_vmm ? end_vmm(&in, err) : 0;
}
