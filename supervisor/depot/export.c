/* Writes an item as an archive. */
#include "lib/file.h"
#include "supervisor/depot/archive.h"
#include "supervisor/depot/request.h"
#include "supervisor/depot/sums.h"

int serve_export(struct request *rq, struct error *err)
{
	struct entry *e = &rq->found;
	int r = entry_open(rq->d, e, rq->m.item.id, err) ?: entry_open_files(e, true, err);

	/* No other file ever changes, so a descriptor of it is as good as a clone. */
	if (r < 0 || !manifest_is_live(&e->m))
		return r;

	cleanup_close int image = take_fd(&e->files[VOLUME_IMAGE]);

	r = depot_private_clone(rq->d, image, e->m.files[VOLUME_IMAGE].bytes, err);
	e->files[VOLUME_IMAGE] = MAX(r, -1);
	return MIN(r, 0);
}

/* The tenant and what only this disk knows stay behind. */
static int write_manifest(struct archive *a, const struct request *rq, struct error *err)
{
	__attribute__((cleanup(buf_wipe))) struct buf bytes = BUF_INIT(MANIFEST_BYTES_MAX);
	struct manifest m = rq->found.m;

	m.tenant[0] = '\0';
	m.record = rq->m.item.record;
	for (int file = 0; file < ITEM_FILES; file++)
		m.files[file].modified_s = 0;

	int r = manifest_encode(&m, &bytes);

	if (r < 0)
		return fail(err, r, "write a manifest: %s", strerror(-r));
	return archive_write(a, (struct archive_frame){ FRAME_MANIFEST, 0, buf_span(&bytes) }, err);
}

/* Moves *at to the next data, and returns where they end; both are size if there are none. */
static uint64_t find_data(int fd, uint64_t *at, uint64_t size)
{
	off_t start = lseek(fd, (off_t)*at, SEEK_DATA);

	/* After any other failure the read will tell. */
	if (start < 0) {
		*at = errno == ENXIO ? size : *at;
		return size;
	}

	off_t end = lseek(fd, start, SEEK_HOLE);

	*at = start / BLOCK_BYTES * BLOCK_BYTES;
	return end < 0 ? size : MIN(ALIGN_UP((uint64_t)end, BLOCK_BYTES), size);
}

static int write_file(struct archive *a, const struct entry *e, int file, struct error *err)
{
	cleanup_free uint8_t *piece = malloc(FRAME_BYTES_MAX);
	const char *name = file_name(file);
	uint64_t size = e->m.files[file].bytes, at = 0, end = file_is_summed(file) ? size : 0;

	if (!piece)
		return fail(err, -ENOMEM, "export %s: %m", e->id);

	int r = archive_write(a, (struct archive_frame){ FRAME_FILE, 0, span_text(name) }, err);

	while (r == 0 && at < size) {
		if (at >= end) {
			end = find_data(e->files[file], &at, size);
			continue;
		}

		size_t len = MIN(FRAME_BYTES_MAX, end - at);

		if ((r = pread_all(e->files[file], piece, len, (off_t)at)) < 0)
			return entry_unreadable(e, name, r, err);
		r = archive_write(a, (struct archive_frame){ FRAME_DATA, at, span_of(piece, len) },
				  err);
		at += len;
	}
	return r;
}

int finish_export(struct request *rq, struct error *err)
{
	struct archive a = { .stream = { rq->fds.fd[0], rq->d->stall_ms, 0 } };
	const struct entry *e = &rq->found;
	int r = sums_check(e, err) ?: archive_write_head(&a, err) ?: write_manifest(&a, rq, err);

	for (int file = 0; r == 0 && file < ITEM_FILES; file++)
		if (e->m.files[file].present)
			r = write_file(&a, e, file, err);
	return r ?: archive_write(&a, (struct archive_frame){ .type = FRAME_END }, err);
}
