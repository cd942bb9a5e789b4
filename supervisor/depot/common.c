#include "supervisor/depot/common.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/msg/store.h"

#define COMPARE_BYTES (32 * KIB)

static int open_nodes_folder(const struct depot *d, int file)
{
	return openat(d->state, file == SAVE_BASE ? STORE_BAKES : NODE_TEMPLATES, OPEN_DIRECTORY);
}

static const char *nodes_name(int file)
{
	return file == SAVE_BASE ? bake_file_names[BAKE_MEMORY] : NODE_ROOT;
}

struct search {
	const char *name;
	struct stat wanted;
	char path[COMMON_PATH_SIZE];
};

static int stat_inside(int dir, const char *folder, struct search *s, struct stat *st)
{
	snprintf(s->path, sizeof(s->path), "%s/%s", folder, s->name);
	return fstatat(dir, s->path, st, AT_SYMLINK_NOFOLLOW);
}

static int holds_inode(int dir, const char *folder, void *search)
{
	struct search *s = search;
	struct stat st;

	return stat_inside(dir, folder, s, &st) == 0 && st.st_dev == s->wanted.st_dev &&
	       st.st_ino == s->wanted.st_ino;
}

/* An image stays clean for good, since a volume's first writer is given another inode. */
static int holds_clean_image(int dir, const char *folder, void *search)
{
	cleanup_buf struct buf bytes = BUF_INIT(MANIFEST_BYTES_MAX);
	char path[COMMON_PATH_SIZE];
	struct manifest m;
	struct error err;

	if (!holds_inode(dir, folder, search))
		return 0;
	snprintf(path, sizeof(path), "%s/" MANIFEST_FILE, folder);
	/* The second look is in case a push came between the first and the manifest. */
	return file_read(dir, path, &bytes) == 0 &&
	       manifest_decode(&m, buf_span(&bytes), &err) == 0 && !manifest_is_live(&m) &&
	       holds_inode(dir, folder, search);
}

int common_add(struct build *b, int file, int fd, struct error *err)
{
	struct search s = { .name = file_name(VOLUME_IMAGE) };
	int items = b->d->items;

	if (fstat(fd, &s.wanted) < 0 || s.wanted.st_nlink == 0)
		return build_share(b, file, fd, -1, NULL, err);
	if (file_is_common(file)) {
		cleanup_close int folder = open_nodes_folder(b->d, file);

		s.name = nodes_name(file);
		if (each_name(folder, holds_inode, &s) > 0)
			return build_share(b, file, fd, folder, s.path, err);
	} else if (each_name(items, holds_clean_image, &s) > 0) {
		return build_share(b, file, fd, items, s.path, err);
	}
	s.name = file_name(file);
	return build_share(b, file, fd, items,
			   each_name(items, holds_inode, &s) > 0 ? s.path : NULL, err);
}

struct twin_search {
	struct search search;
	struct twins *twins;
};

static int add_twin(int dir, const char *folder, void *twin_search)
{
	struct search *s = &((struct twin_search *)twin_search)->search;
	struct twins *t = ((struct twin_search *)twin_search)->twins;
	struct twin *twin = &t->at[t->count];
	struct stat st;

	if (stat_inside(dir, folder, s, &st) == 0 && S_ISREG(st.st_mode) &&
	    st.st_size == s->wanted.st_size &&
	    (twin->fd = openat(dir, s->path, O_RDONLY | OPEN_FILE)) >= 0) {
		memcpy(twin->path, s->path, sizeof(twin->path));
		t->count++;
	}
	return t->count == TWINS_MAX;
}

void twins_init(struct twins *t, const struct depot *d, int file, uint64_t bytes)
{
	struct twin_search s = { { .name = nodes_name(file), .wanted.st_size = (off_t)bytes }, t };

	*t = (struct twins){ .dir = file_is_common(file) ? open_nodes_folder(d, file) : -1 };
	if (t->dir >= 0)
		each_name(t->dir, add_twin, &s);
}

void twins_done(struct twins *t)
{
	close_fd(&t->dir);
	while (t->count > 0)
		close_fd(&t->at[--t->count].fd);
}

/* With data NULL, whether it has zeros there. */
static bool has_bytes(int fd, uint64_t at, const uint8_t *data, uint64_t len)
{
	static const uint8_t zeros[COMPARE_BYTES];
	uint8_t theirs[COMPARE_BYTES];

	for (uint64_t done = 0; done < len; done += COMPARE_BYTES) {
		size_t step = MIN(COMPARE_BYTES, len - done);

		if (pread_all(fd, theirs, step, (off_t)(at + done)) < 0 ||
		    memcmp(theirs, data ? data + done : zeros, step) != 0)
			return false;
	}
	return true;
}

bool twins_follow(struct twins *t, uint64_t at, struct span bytes)
{
	for (int i = t->count - 1; i >= 0; i--) {
		if (has_bytes(t->at[i].fd, t->equal_bytes, NULL, at - t->equal_bytes) &&
		    has_bytes(t->at[i].fd, at, bytes.data, bytes.len))
			continue;
		if (t->count == 1)
			return false;
		close_fd(&t->at[i].fd);
		t->at[i] = t->at[--t->count];
	}
	t->equal_bytes = at + bytes.len;
	return true;
}
