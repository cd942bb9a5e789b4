/*
 * Templates, layers and uploads. Each is one file that never changes, so a longer one starts as a clone
 * of it, and an equal one is a hard link.
 */
#include <fcntl.h>
#include <stdio.h>

#include "supervisor/depot/common.h"
#include "supervisor/depot/request.h"
#include "supervisor/depot/stream.h"

static int open_stock(struct request *rq, const char *id, struct error *err)
{
	int r = entry_open(rq->d, &rq->found, id, err);

	if (r == 0 && !kind_is_stock(rq->found.m.kind))
		return fail(err, FAIL_MISSING, "%s is no template, layer or upload", id);
	return r ?: entry_open_files(&rq->found, false, err);
}

int open_root(struct request *rq, struct error *err)
{
	int r = open_stock(rq, rq->m.item.id, err);

	rq->gift = take_fd(&rq->found.files[SAVE_ROOT]);
	return r;
}

static int begin(struct request *rq, uint64_t bytes, struct error *err)
{
	if (!kind_is_stock(rq->m.item.kind))
		return fail(err, -EINVAL,
			    "only a template, a layer or an upload is made of a root");
	return depot_has_room(rq->d, bytes, err) ?: build_begin(&rq->built, &rq->m, err);
}

static int publish(struct build *b, struct error *err)
{
	int r = build_measure(b, err);

	if (r < 0)
		return r;
	b->e.m.stored_bytes = ALIGN_UP(b->written_bytes, BLOCK_BYTES);
	if (manifest_check(&b->e.m, err) < 0)
		return fail(err, -EINVAL, "the item %s", err->text);
	return build_publish(b, false, err);
}

/* The length of the blocks at the start that all are zero, or that all are not. */
static size_t run_of(const uint8_t *bytes, size_t len, bool zero)
{
	static const uint8_t zeros[BLOCK_BYTES];
	size_t run = 0;

	while (run < len && (memcmp(bytes + run, zeros, MIN(BLOCK_BYTES, len - run)) == 0) == zero)
		run += BLOCK_BYTES;
	return MIN(run, len);
}

static int write_sparse(struct build *b, uint64_t at, const uint8_t *bytes, size_t len,
			struct error *err)
{
	int r = 0;

	for (size_t done = run_of(bytes, len, true); r == 0 && done < len;) {
		size_t run = run_of(bytes + done, len - done, false);

		r = build_write(b, SAVE_ROOT, at + done, span_of(bytes + done, run), err);
		done += run;
		done += run_of(bytes + done, len - done, true);
	}
	return r;
}

int serve_append(struct request *rq, struct error *err)
{
	struct stream stream = { rq->fds.fd[0], rq->d->stall_ms, 0 };
	cleanup_free uint8_t *piece = malloc(PIECE_BYTES);
	uint64_t bytes = rq->m.item.size_bytes;
	struct build *b = &rq->built;
	int r = rq->m.source[0] ? open_stock(rq, rq->m.source, err) : 0;

	if (!piece)
		return fail(err, -ENOMEM, "take a stream: %m");
	if (r < 0 || (r = begin(rq, bytes, err)) < 0)
		return r;

	uint64_t start = rq->found.m.files[SAVE_ROOT].bytes;

	r = rq->m.source[0] ?
		    build_clone(b, SAVE_ROOT, rq->found.files[SAVE_ROOT], BUILT_MODE, err) :
		    build_create(b, SAVE_ROOT, BUILT_MODE, err);
	for (uint64_t at = 0; r == 0 && at < bytes; at += PIECE_BYTES) {
		size_t len = MIN(PIECE_BYTES, bytes - at);

		if ((r = stream_read(&stream, piece, len)) < 0)
			return fail(err, FAIL_BAD_ARCHIVE, "the stream of %llu bytes %s",
				    (unsigned long long)bytes, stream_fate(r));
		r = write_sparse(b, start + at, piece, len, err);
	}
	return r ?: build_resize(b, SAVE_ROOT, start + bytes, err) ?: publish(b, err);
}

static int share_nodes(struct request *rq, struct error *err)
{
	const char *name = rq->m.template;
	char path[COMMON_PATH_SIZE];

	if (!name[0] || name[0] == '.' || strchr(name, '/'))
		return fail(err, -EINVAL, "the broker's request is malformed");
	snprintf(path, sizeof(path), "%s/" NODE_ROOT, name);

	cleanup_close int folder = openat(rq->d->state, NODE_TEMPLATES, OPEN_DIRECTORY);
	cleanup_close int root = folder < 0 ? -1 : openat(folder, path, O_RDONLY | OPEN_FILE);

	if (root < 0)
		return fail(err, -errno, "open the root of the template %s: %m", name);
	return build_share(&rq->built, SAVE_ROOT, root, folder, path, err);
}

static int share_sources(struct request *rq, struct error *err)
{
	const struct entry *source = &rq->found;

	return open_stock(rq, rq->m.source, err) ?:
		       build_share(&rq->built, SAVE_ROOT, source->files[SAVE_ROOT], source->dir,
				   file_name(SAVE_ROOT), err);
}

int serve_link(struct request *rq, struct error *err)
{
	request_fn *share = rq->m.source[0] ? share_sources : share_nodes;

	return begin(rq, 0, err) ?: share(rq, err) ?: publish(&rq->built, err);
}
