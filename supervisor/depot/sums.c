#include "supervisor/depot/sums.h"

#include <zlib.h>

#include "lib/file.h"

/* A checkpoint may be started from many times a second. What is forgotten is only read again. */
#define KNOWN_MAX 4096

static struct known {
	ino_t inode;
	struct timespec changed; /* nobody can set this one */
	uint32_t sum;
} known[KNOWN_MAX];
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

static void remember(const struct stat *st, uint32_t sum)
{
	pthread_mutex_lock(&known_lock);
	known[st->st_ino % KNOWN_MAX] = (struct known){ st->st_ino, st->st_ctim, sum };
	pthread_mutex_unlock(&known_lock);
}

void sums_remember(int fd, uint32_t sum)
{
	struct stat st;

	if (fstat(fd, &st) == 0)
		remember(&st, sum);
}

static bool is_known(const struct stat *st, uint32_t sum)
{
	pthread_mutex_lock(&known_lock);

	struct known k = known[st->st_ino % KNOWN_MAX];

	pthread_mutex_unlock(&known_lock);
	return k.inode == st->st_ino && k.changed.tv_sec == st->st_ctim.tv_sec &&
	       k.changed.tv_nsec == st->st_ctim.tv_nsec && k.sum == sum;
}

static int check_file(const struct entry *e, int file, struct error *err)
{
	const struct manifest_file *f = &e->m.files[file];
	cleanup_free uint8_t *piece = malloc(PIECE_BYTES);
	uint32_t sum = 0;
	struct stat st;

	if (!piece || fstat(e->files[file], &st) < 0)
		return fail(err, -errno, "check %s: %m", e->id);
	if (is_known(&st, f->sum))
		return 0;
	for (uint64_t at = 0; at < f->bytes; at += PIECE_BYTES) {
		size_t len = MIN(PIECE_BYTES, f->bytes - at);
		int r = pread_all(e->files[file], piece, len, (off_t)at);

		if (r < 0)
			return entry_unreadable(e, file_name(file), r, err);
		sum = crc32_z(sum, piece, len);
	}
	if (sum != f->sum)
		return entry_damaged(e, file_name(file), "does not match its checksum", err);
	remember(&st, sum);
	return 0;
}

int sums_check(const struct entry *e, struct error *err)
{
	int r = 0;

	for (int file = 0; r == 0 && file < ITEM_FILES; file++)
		if (file_is_summed(file) && e->files[file] >= 0)
			r = check_file(e, file, err);
	return r;
}
