#include "supervisor/depot/build.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/syscall.h>
#include <zlib.h>

#include "lib/file.h"
#include "supervisor/depot/sums.h"

/* A new file is dated 2000-01-01, so that even a write in the same second changes its time. */
#define STORED_TIME_S 946684800
/* So that the disk works while more streams in. */
#define WRITE_BEHIND_BYTES (8 * MIB)

void build_init(struct build *b, struct depot *d)
{
	*b = (struct build){ .d = d };
	entry_init(&b->e);
}

void build_done(struct build *b)
{
	entry_done(&b->e);
	if (b->name[0])
		trash_put(b->d, b->d->work, b->name);
	b->name[0] = '\0';
}

int build_begin(struct build *b, const struct depot_msg *m, struct error *err)
{
	struct entry *e = &b->e;

	b->bytes_max = m->bytes_max;
	e->passing = m->passing;
	e->m = (struct manifest){
		.kind = m->item.kind,
		.created_ms = m->item.created_ms,
		.record = m->item.record,
	};
	memcpy(e->id, m->item.id, sizeof(e->id));
	memcpy(e->m.tenant, m->item.tenant, sizeof(e->m.tenant));
	fresh_name(b->name);
	if (mkdirat(b->d->work, b->name, 0700 | (e->passing ? PASSING_MODE : 0)) < 0 ||
	    (e->dir = openat(b->d->work, b->name, OPEN_DIRECTORY)) < 0)
		return fail(err, -errno, "make a directory on the state disk: %m");
	return 0;
}

static int not_stored(int file, int code, struct error *err)
{
	return fail(err, code, "store the file %s: %s", file_name(file), strerror(-code));
}

int build_create(struct build *b, int file, mode_t mode, struct error *err)
{
	b->e.files[file] = openat(b->e.dir, file_name(file), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
				  mode);
	return b->e.files[file] < 0 ? not_stored(file, -errno, err) : 0;
}

int build_clone(struct build *b, int file, int from, mode_t mode, struct error *err)
{
	int r = build_create(b, file, mode, err);

	b->origins[file] = FILE_CLONED;
	if (r == 0 && (r = file_clone(from, b->e.files[file])) < 0)
		return not_stored(file, r, err);
	return r;
}

static bool is_in_passing_item(int dir, const char *path)
{
	char parent[NAME_MAX + 1] = ".";
	const char *slash = strrchr(path, '/');
	struct stat st;

	if (slash)
		memcpy(parent, path, MIN((size_t)(slash - path), NAME_MAX));
	return fstatat(dir, parent, &st, 0) < 0 || (st.st_mode & PASSING_MODE);
}

int build_share(struct build *b, int file, int from, int dir, const char *path, struct error *err)
{
	const char *name = file_name(file);
	struct stat wanted, got;

	if (fstat(from, &wanted) < 0)
		return not_stored(file, -errno, err);
	if (path && linkat(dir, path, b->e.dir, name, 0) == 0) {
		cleanup_close int fd = openat(b->e.dir, name, O_RDONLY | OPEN_FILE);

		/* The path may have come to name another file since it was found. */
		if (fd >= 0 && fstat(fd, &got) == 0 && got.st_ino == wanted.st_ino) {
			b->e.files[file] = take_fd(&fd);
			b->origins[file] = is_in_passing_item(dir, path) ? FILE_LINKED_UNSYNCED :
									   FILE_LINKED;
			return 0;
		}
		unlinkat(b->e.dir, name, 0);
	}
	return build_clone(b, file, from,
			   is_tenants(&wanted) ? TENANT_MODE :
			   is_built(&wanted)   ? BUILT_MODE :
						 NODE_MODE,
			   err);
}

static void start_writeback(int fd)
{
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

int build_write(struct build *b, int file, uint64_t at, struct span bytes, struct error *err)
{
	struct manifest_file *f = &b->e.m.files[file];
	uint64_t before = b->written_bytes;
	int r;

	b->written_bytes += bytes.len;
	if ((r = depot_within_quota(b->written_bytes, b->bytes_max, err)) < 0 ||
	    (r = depot_take_room(b->d, bytes.len, err)) < 0)
		return r;
	if ((r = pwrite_all(b->e.files[file], bytes.data, bytes.len, (off_t)at)) < 0)
		return not_stored(file, r, err);
	if (file_is_summed(file))
		f->sum = crc32_z(f->sum, bytes.data, bytes.len);
	if (b->written_bytes / WRITE_BEHIND_BYTES != before / WRITE_BEHIND_BYTES)
		start_writeback(b->e.files[file]);
	return 0;
}

int build_resize(struct build *b, int file, uint64_t bytes, struct error *err)
{
	return ftruncate(b->e.files[file], (off_t)bytes) < 0 ? not_stored(file, -errno, err) : 0;
}

int build_measure(struct build *b, struct error *err)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = STORED_TIME_S } };
	struct manifest *m = &b->e.m;

	m->stored_bytes = 0;
	for (int file = 0; file < ITEM_FILES; file++) {
		struct manifest_file *f = &m->files[file];
		int fd = b->e.files[file];
		struct stat st;

		if (fd < 0)
			continue;
		if ((b->origins[file] < FILE_LINKED && futimens(fd, times) < 0) ||
		    fstat(fd, &st) < 0)
			return not_stored(file, -errno, err);
		f->present = true;
		f->bytes = st.st_size;
		f->modified_s = st.st_mtim.tv_sec;
		if (!file_is_common(file) || is_tenants(&st))
			m->stored_bytes += bytes_on_disk(&st);
	}
	return 0;
}

static int sync_all(const struct build *b, int manifest)
{
	int fds[ITEM_FILES + 2], count = 0;

	for (int file = 0; file < ITEM_FILES; file++)
		if (b->e.files[file] >= 0 && b->origins[file] != FILE_LINKED)
			fds[count++] = b->e.files[file];
	fds[count++] = manifest;
	for (int i = 0; i < count; i++)
		start_writeback(fds[i]);
	fds[count++] = b->e.dir;
	for (int i = 0; i < count; i++)
		if (fsync(fds[i]) < 0)
			return -errno;
	return 0;
}

int build_publish(struct build *b, bool replace, struct error *err)
{
	struct entry *e = &b->e;
	cleanup_close int manifest = entry_write_manifest(e->dir, MANIFEST_FILE, &e->m);
	int r = manifest < 0 || e->passing ? MIN(manifest, 0) : sync_all(b, manifest);

	if (r == 0 && syscall(SYS_renameat2, b->d->work, b->name, b->d->items, e->id,
			      replace ? RENAME_EXCHANGE : RENAME_NOREPLACE) < 0)
		r = -errno;
	if (r < 0)
		return fail(err, r, "store %s: %s", e->id, strerror(-r));
	if (!replace)
		b->name[0] = '\0';
	if (!e->passing)
		depot_commit(b->d->items);
	for (int file = 0; file < ITEM_FILES; file++)
		if (file_is_summed(file) && e->files[file] >= 0 && b->origins[file] == FILE_WRITTEN)
			sums_remember(e->files[file], e->m.files[file].sum);
	return 0;
}
