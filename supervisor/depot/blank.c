#include "supervisor/depot/blank.h"

#include <fcntl.h>
#include <stdio.h>
#include <zlib.h>

#include "lib/file.h"
#include "supervisor/depot/trash.h"

#define PREFIX "blank-"
#define PACKED_BYTES_MAX (16 * MIB)
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)

static int inflate_sparsely(z_stream *z, int to)
{
	static const uint8_t zeros[BLOCK_BYTES];
	cleanup_free uint8_t *piece = malloc(PIECE_BYTES);
	int r = piece ? 0 : -ENOMEM;

	for (int status = Z_OK; r == 0 && status != Z_STREAM_END;) {
		off_t start = (off_t)z->total_out;

		z->next_out = piece;
		z->avail_out = PIECE_BYTES;
		status = inflate(z, Z_NO_FLUSH);
		if ((status != Z_OK && status != Z_STREAM_END) || z->total_out > VOLUME_BYTES_MIN)
			return -EBADMSG;
		for (size_t at = 0, end = PIECE_BYTES - z->avail_out; r == 0 && at < end;
		     at += BLOCK_BYTES) {
			size_t len = MIN(BLOCK_BYTES, end - at);

			if (memcmp(piece + at, zeros, len) != 0)
				r = pwrite_all(to, piece + at, len, start + (off_t)at);
		}
	}
	return r == 0 && ftruncate(to, (off_t)z->total_out) < 0 ? -errno : r;
}

static int throw_out_blank(int dir, const char *name, void *depot)
{
	if (strncmp(name, PREFIX, strlen(PREFIX)) == 0)
		trash_put(depot, dir, name);
	return 0;
}

static int unpack(struct depot *d, struct span packed, const char *name)
{
	z_stream z = { .next_in = (uint8_t *)packed.data, .avail_in = packed.len };
	char fresh[FRESH_NAME_SIZE];

	each_name(d->top, throw_out_blank, d);
	fresh_name(fresh);

	cleanup_close int fd = openat(d->work, fresh, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				      0400);

	if (fd < 0)
		return -errno;

	int r = inflateInit2(&z, GZIP_WINDOW_BITS) == Z_OK ? inflate_sparsely(&z, fd) : -ENOMEM;

	inflateEnd(&z);
	if (r == 0 && (fsync(fd) < 0 || renameat(d->work, fresh, d->top, name) < 0))
		r = -errno;
	if (r < 0)
		unlinkat(d->work, fresh, 0);
	return r;
}

/* Its name holds a checksum of the packed one. */
static int prepare(struct depot *d, char name[FRESH_NAME_SIZE])
{
	cleanup_buf struct buf packed = BUF_INIT(PACKED_BYTES_MAX);
	struct stat st;
	int r = lseek(d->packed_blank, 0, SEEK_SET) < 0 ? -errno :
							  read_all(d->packed_blank, &packed);

	if (r < 0)
		return r;
	snprintf(name, FRESH_NAME_SIZE, PREFIX "%08lx", crc32_z(0, packed.data, packed.len));
	return fstatat(d->top, name, &st, 0) == 0 ? 0 : unpack(d, buf_span(&packed), name);
}

int blank_open(struct depot *d, struct error *err)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
	char name[FRESH_NAME_SIZE];

	if (d->packed_blank < 0)
		return fail(err, -ENOENT, "this node's image has no blank volume");
	pthread_mutex_lock(&one_at_a_time);

	int r = prepare(d, name);

	pthread_mutex_unlock(&one_at_a_time);
	if (r == 0 && (r = openat(d->top, name, O_RDONLY | OPEN_FILE)) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "unpack the blank volume: %s", strerror(-r)) : r;
}
