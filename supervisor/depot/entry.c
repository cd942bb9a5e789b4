#include "supervisor/depot/entry.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>

#include "lib/file.h"
#include "supervisor/depot/trash.h"

static const char *const kind_words[ITEM_KINDS] = {
	[ITEM_PAUSED] = "paused sandbox", [ITEM_CHECKPOINT] = "checkpoint",
	[ITEM_VOLUME] = "volume",	  [ITEM_TEMPLATE] = "template",
	[ITEM_LAYER] = "layer",		  [ITEM_UPLOAD] = "upload",
};

bool is_item_id(const char *text)
{
	size_t len = 0;

	while (isalnum((unsigned char)text[len]))
		len++;
	return len > 0 && len < ITEM_ID_SIZE && !text[len];
}

void entry_init(struct entry *e)
{
	*e = (struct entry){ .dir = -1, .bytes = BUF_INIT(MANIFEST_BYTES_MAX) };
	for (int file = 0; file < ITEM_FILES; file++)
		e->files[file] = -1;
}

void entry_done(struct entry *e)
{
	close_fd(&e->dir);
	buf_wipe(&e->bytes);
	for (int file = 0; file < ITEM_FILES; file++)
		close_fd(&e->files[file]);
}

int entry_damaged(const struct entry *e, const char *file, const char *how, struct error *err)
{
	return fail(err, FAIL_DAMAGED, "the %s %s is damaged: its file \"%s\" %s",
		    kind_words[e->m.kind], e->id, file, how);
}

int entry_unreadable(const struct entry *e, const char *file, int code, struct error *err)
{
	if (code == -EMFILE || code == -ENFILE || code == -ENOMEM)
		return fail(err, code, "read %s/%s: %s", e->id, file, strerror(-code));
	fail(err, 0, "cannot be read: %s", strerror(-code));
	return entry_damaged(e, file, code == -ENOENT ? "is missing" : err->text, err);
}

static int read_manifest(struct entry *e)
{
	cleanup_close int fd = openat(e->dir, MANIFEST_FILE, O_RDONLY | OPEN_FILE);

	return fd < 0 ? -errno : read_all(fd, &e->bytes);
}

int entry_open(const struct depot *d, struct entry *e, const char *id, struct error *err)
{
	struct stat st = { 0 };

	snprintf(e->id, sizeof(e->id), "%s", id);
	e->dir = openat(d->items, id, OPEN_DIRECTORY);
	if (e->dir < 0 && errno == ENOENT)
		return fail(err, FAIL_MISSING, "nothing is stored as %s", id);

	int r = e->dir < 0 || fstat(e->dir, &st) < 0 ? -errno : 0;

	if (r == 0) {
		e->passing = st.st_mode & PASSING_MODE;
		r = read_manifest(e);
	}
	if (r == 0 && manifest_decode(&e->m, buf_span(&e->bytes), err) == 0)
		return 0;
	if (!e->m.tenant[0]) {
		bool has_image = fstatat(e->dir, file_name(VOLUME_IMAGE), &st, 0) == 0;

		e->m.kind = has_image ? ITEM_VOLUME : ITEM_CHECKPOINT;
	}
	return r < 0 ? entry_unreadable(e, MANIFEST_FILE, r, err) :
		       entry_damaged(e, MANIFEST_FILE, err->text, err);
}

static bool is_wanted(const struct entry *e, int file, bool with_memory)
{
	return e->m.files[file].present && (with_memory || !file_is_memory(file));
}

static int inspect_file(const struct entry *e, int file, struct error *err)
{
	const struct manifest_file *f = &e->m.files[file];
	const char *name = file_name(file);
	bool live = manifest_is_live(&e->m);
	struct stat st;

	if (fstatat(e->dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return entry_unreadable(e, name, -errno, err);
	if (!S_ISREG(st.st_mode))
		return entry_damaged(e, name, "is not a regular file", err);
	/* What a writer may have put past the end is no part of the volume. */
	if (live ? (uint64_t)st.st_size < f->bytes : (uint64_t)st.st_size != f->bytes) {
		fail(err, 0, "has %llu bytes instead of %llu", (unsigned long long)st.st_size,
		     (unsigned long long)f->bytes);
		return entry_damaged(e, name, err->text, err);
	}
	if (!live && (uint64_t)st.st_mtim.tv_sec != f->modified_s)
		return entry_damaged(e, name, "was changed after it was stored", err);
	return 0;
}

int entry_inspect(const struct entry *e, bool with_memory, struct error *err)
{
	int r = 0;

	for (int file = 0; r == 0 && file < ITEM_FILES; file++)
		if (is_wanted(e, file, with_memory))
			r = inspect_file(e, file, err);
	return r;
}

int entry_open_files(struct entry *e, bool with_memory, struct error *err)
{
	int r = entry_inspect(e, with_memory, err);

	for (int file = 0; r == 0 && file < ITEM_FILES; file++)
		if (is_wanted(e, file, with_memory) &&
		    (e->files[file] = openat(e->dir, file_name(file),
					     O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0)
			r = entry_unreadable(e, file_name(file), -errno, err);
	return r;
}

void entry_describe(const struct entry *e, struct item *item)
{
	const struct manifest *m = &e->m;
	int sized = m->kind == ITEM_VOLUME ? VOLUME_IMAGE :
		    kind_is_stock(m->kind) ? SAVE_ROOT :
					     SAVE_DISK;
	struct stat st;

	*item = (struct item){
		.kind = m->kind,
		.created_ms = m->created_ms,
		.record = m->record,
		.has_memory = m->files[SAVE_STATE].present,
		.size_bytes = m->files[sized].bytes,
		.stored_bytes = m->stored_bytes,
		.generation = m->generation,
	};
	memcpy(item->id, e->id, sizeof(item->id));
	memcpy(item->tenant, m->tenant, sizeof(item->tenant));
	if (manifest_is_live(m) && fstatat(e->dir, file_name(VOLUME_IMAGE), &st, 0) == 0)
		item->stored_bytes = bytes_on_disk(&st);
	if (m->files[SAVE_ROOT].present && !kind_is_cached(m->kind) &&
	    fstatat(e->dir, file_name(SAVE_ROOT), &st, 0) == 0 && is_built(&st)) {
		item->root_serial = st.st_ino;
		item->root_stored_bytes = bytes_on_disk(&st);
	}
	if (m->files[SAVE_BASE].present && fstatat(e->dir, file_name(SAVE_BASE), &st, 0) == 0 &&
	    is_built(&st)) {
		item->base_serial = st.st_ino;
		item->base_stored_bytes = bytes_on_disk(&st);
	}
}

int entry_write_manifest(int dir, const char *name, const struct manifest *m)
{
	__attribute__((cleanup(buf_wipe))) struct buf bytes = BUF_INIT(MANIFEST_BYTES_MAX);
	cleanup_close int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : manifest_encode(m, &bytes);

	if (r == 0)
		r = write_all(fd, bytes.data, bytes.len);
	return r < 0 ? r : take_fd(&fd);
}

static int sync_file(int dir, const char *name, void *context)
{
	cleanup_close int fd = openat(dir, name, O_RDONLY | OPEN_FILE);

	(void)context;
	return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

static int replace_manifest(struct depot *d, const struct entry *e)
{
	char name[FRESH_NAME_SIZE];

	fresh_name(name);

	cleanup_close int fd = entry_write_manifest(d->work, name, &e->m);
	int r = MIN(fd, 0);

	if (r == 0 && (fsync(fd) < 0 || renameat(d->work, name, e->dir, MANIFEST_FILE) < 0))
		r = -errno;
	if (r < 0)
		unlinkat(d->work, name, 0);
	else
		depot_commit(e->dir);
	return r;
}

int entry_rewrite(struct depot *d, struct entry *e, struct error *err)
{
	int r = e->passing ? each_name(e->dir, sync_file, NULL) : 0;

	if (r == 0)
		r = replace_manifest(d, e);
	if (r == 0 && e->passing && fchmod(e->dir, 0700) < 0)
		r = -errno;
	if (r < 0)
		return fail(err, r, "write the manifest of %s: %s", e->id, strerror(-r));
	if (e->passing) {
		depot_commit(e->dir);
		depot_commit(d->items);
		e->passing = false;
	}
	return 0;
}
