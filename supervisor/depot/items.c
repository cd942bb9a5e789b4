/* What is done with an item that is stored already. */
#include "supervisor/depot/request.h"
#include "supervisor/depot/sums.h"

static int open_save(struct request *rq, const char *id, struct error *err)
{
	int r = entry_open(rq->d, &rq->found, id, err);

	if (r == 0 && rq->found.m.kind >= ITEM_VOLUME)
		return fail(err, FAIL_MISSING, "%s is a %s, not a save", id,
			    rq->found.m.kind == ITEM_VOLUME ? "volume" : "root");
	return r ?: entry_open_files(&rq->found, rq->m.item.has_memory, err);
}

int serve_check(struct request *rq, struct error *err)
{
	return open_save(rq, rq->m.item.id, err) ?: sums_check(&rq->found, err);
}

int serve_copy(struct request *rq, struct error *err)
{
	__attribute__((cleanup(entry_done))) struct entry old;
	const struct entry *source = &rq->found;
	struct build *b = &rq->built;
	int r;

	entry_init(&old);
	r = entry_open(rq->d, &old, rq->m.item.id, err);
	if (r < 0 && r != FAIL_MISSING && r != FAIL_DAMAGED)
		return r;

	bool replace = r != FAIL_MISSING;

	if (rq->m.item.kind == ITEM_VOLUME || old.m.kind == ITEM_VOLUME)
		return fail(err, -EINVAL, "a save cannot be copied to a volume");
	if ((r = open_save(rq, rq->m.source, err)) < 0 || (r = depot_has_room(rq->d, 0, err)) < 0)
		return r;
	r = build_begin(b, &rq->m, err);
	for (int file = 0; r == 0 && file < SAVE_FILES; file++) {
		if (source->files[file] < 0)
			continue;
		b->e.m.files[file] = source->m.files[file];
		r = build_share(b, file, source->files[file], source->dir, file_name(file), err);
	}
	if (r < 0 || (r = build_measure(b, err)) < 0 ||
	    (r = depot_within_quota(b->e.m.stored_bytes, b->bytes_max, err)) < 0)
		return r;
	return build_publish(b, replace, err);
}

int serve_amend(struct request *rq, struct error *err)
{
	int r = entry_open(rq->d, &rq->found, rq->m.item.id, err);

	if (r < 0)
		return r;
	rq->found.m.record = rq->m.item.record;
	return entry_rewrite(rq->d, &rq->found, err);
}

int serve_remove(struct request *rq, struct error *err)
{
	struct entry *e = &rq->found;
	int r = entry_open(rq->d, e, rq->m.item.id, err);

	if (r < 0 && r != FAIL_DAMAGED)
		return r;
	if (e->m.kind == ITEM_VOLUME) {
		cleanup_close int image = volume_lock(rq, err);

		if (image == FAIL_IN_USE)
			return image;
	}
	if ((r = trash_put(rq->d, rq->d->items, e->id)) < 0)
		return fail(err, r, "remove %s: %s", e->id, strerror(-r));
	if (!e->passing)
		depot_commit(rq->d->items);
	return 0;
}
