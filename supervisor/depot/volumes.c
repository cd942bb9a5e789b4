/*
 * Volumes. A clean image never changes, so readers and saves share it. The first writer moves the
 * volume to a clone, which later writers use too, and a push moves it to a clone of its draft.
 */
#include <fcntl.h>
#include <sys/file.h>

#include "lib/clock.h"
#include "supervisor/depot/blank.h"
#include "supervisor/depot/request.h"

#define LOCK_RETRY_US 5000

static int measure(struct build *b, struct error *err)
{
	int r = build_measure(b, err);

	if (r == 0 && manifest_check(&b->e.m, err) < 0)
		return fail(err, -EINVAL, "the volume %s", err->text);
	return r;
}

int serve_make_volume(struct request *rq, struct error *err)
{
	uint64_t bytes = rq->m.item.size_bytes;
	struct build *b = &rq->built;
	int r;

	if ((r = depot_within_quota(bytes, rq->m.bytes_max, err)) < 0 ||
	    (r = depot_has_room(rq->d, 0, err)) < 0)
		return r;

	cleanup_close int blank = blank_open(rq->d, err);

	if (blank < 0)
		return blank;
	if ((r = build_begin(b, &rq->m, err)) < 0 ||
	    (r = build_clone(b, VOLUME_IMAGE, blank, TENANT_MODE, err)) < 0 ||
	    (r = build_resize(b, VOLUME_IMAGE, bytes, err)) < 0)
		return r;
	b->e.m.generation = 1;
	return measure(b, err) ?: build_publish(b, false, err);
}

int volume_lock(struct request *rq, struct error *err)
{
	const struct entry *e = &rq->found;
	uint64_t deadline_ms = monotonic_ms() + rq->m.wait_ms;
	cleanup_close int image = openat(e->dir, file_name(VOLUME_IMAGE),
					 (manifest_is_live(&e->m) ? O_RDWR : O_RDONLY) |
						 O_NOFOLLOW | O_CLOEXEC);

	if (image < 0)
		return fail(err, -errno, "open the volume %s: %m", e->id);
	while (flock(image, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return fail(err, -errno, "lock the volume %s: %m", e->id);
		if (monotonic_ms() >= deadline_ms)
			return fail(err, FAIL_IN_USE, "a sandbox is writing to the volume %s",
				    e->id);
		usleep(LOCK_RETRY_US);
	}
	return take_fd(&image);
}

static int open_volume(struct request *rq, struct error *err)
{
	int r = entry_open(rq->d, &rq->found, rq->m.item.id, err);

	if (r == 0 && rq->found.m.kind != ITEM_VOLUME)
		return fail(err, FAIL_MISSING, "%s is not a volume", rq->m.item.id);
	return r ?: entry_open_files(&rq->found, false, err);
}

static uint64_t volume_bytes(const struct request *rq)
{
	return rq->found.m.files[VOLUME_IMAGE].bytes;
}

static int give(struct request *rq, int fd)
{
	rq->gift = MAX(fd, -1);
	return MIN(fd, 0);
}

/* Begins the next generation, as a clone of image. */
static int begin_next(struct request *rq, int image, bool written, struct error *err)
{
	struct build *b = &rq->built;
	rq->m.passing = false;

	int r = build_begin(b, &rq->m, err);

	b->e.m = rq->found.m;
	b->e.m.generation++;
	b->e.m.files[VOLUME_IMAGE].written = written;
	return r ?: build_clone(b, VOLUME_IMAGE, image, TENANT_MODE, err);
}

static int give_to_read(struct request *rq, int file, struct error *err)
{
	const struct manifest_file *f = &rq->found.m.files[file];
	int *image = &rq->found.files[file];

	return give(rq, f->written ? depot_private_clone(rq->d, *image, f->bytes, err) :
				     take_fd(image));
}

static int open_to_read(struct request *rq, struct error *err)
{
	return give_to_read(rq, VOLUME_IMAGE, err);
}

static int open_to_write(struct request *rq, struct error *err)
{
	struct build *b = &rq->built;
	cleanup_close int image = volume_lock(rq, err);
	int r;

	if (image < 0)
		return image;
	if (manifest_is_live(&rq->found.m)) {
		rq->found.m.generation++;
		return entry_rewrite(rq->d, &rq->found, err) ?: give(rq, take_fd(&image));
	}
	if ((r = begin_next(rq, image, true, err)) < 0 || (r = measure(b, err)) < 0)
		return r;
	if (flock(b->e.files[VOLUME_IMAGE], LOCK_EX | LOCK_NB) < 0)
		return fail(err, -errno, "lock the volume %s: %m", b->e.id);
	return build_publish(b, true, err) ?: give(rq, take_fd(&b->e.files[VOLUME_IMAGE]));
}

static int open_draft(struct request *rq, struct error *err)
{
	uint64_t bytes = MAX(volume_bytes(rq), ALIGN_UP(rq->m.item.size_bytes, VOLUME_BYTES_UNIT));
	cleanup_close int image = volume_lock(rq, err);
	int r = MIN(image, 0);

	if (r < 0 || (r = depot_within_quota(bytes, rq->m.bytes_max, err)) < 0 ||
	    (r = depot_has_room(rq->d, 0, err)) < 0)
		return r;
	return give(rq, depot_private_clone(rq->d, image, bytes, err));
}

static int open_bay(struct request *rq, struct error *err)
{
	struct entry *e = &rq->found;
	int file = SAVE_BAY + (int)rq->m.bay;
	int r = entry_open(rq->d, e, rq->m.item.id, err) ?: entry_open_files(e, false, err);

	if (r == 0 && e->files[file] < 0)
		return fail(err, FAIL_MISSING, "%s has nothing in bay %u", e->id, rq->m.bay);
	return r ?: give_to_read(rq, file, err);
}

int serve_open(struct request *rq, struct error *err)
{
	static request_fn *const ways[DEPOT_ACCESSES] = {
		[ACCESS_READ] = open_to_read,
		[ACCESS_WRITE] = open_to_write,
		[ACCESS_DRAFT] = open_draft,
	};

	if (rq->m.access == ACCESS_BAY)
		return open_bay(rq, err);
	if (rq->m.access == ACCESS_ROOT)
		return open_root(rq, err);
	return open_volume(rq, err) ?: ways[rq->m.access](rq, err);
}

int serve_commit(struct request *rq, struct error *err)
{
	struct build *b = &rq->built;
	int r = open_volume(rq, err);
	cleanup_close int image = r < 0 ? r : volume_lock(rq, err);

	if (image < 0)
		return image;
	if (rq->m.item.generation != rq->found.m.generation)
		return fail(err, FAIL_IN_USE, "the volume %s has changed since the push began",
			    rq->found.id);
	if ((r = depot_has_room(rq->d, 0, err)) < 0 ||
	    (r = begin_next(rq, rq->fds.fd[0], false, err)) < 0 || (r = build_measure(b, err)) < 0)
		return r;

	/* A vmm has had the draft, so only the clone can be believed. */
	uint64_t bytes = b->e.m.files[VOLUME_IMAGE].bytes;

	if (bytes < volume_bytes(rq) || manifest_check(&b->e.m, err) < 0)
		return fail(err, FAIL_GUEST, "the pushed volume has a size that it was not given");
	return depot_within_quota(bytes, rq->m.bytes_max, err) ?: build_publish(b, true, err);
}
