#include "lib/linux/sealed.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/file.h"
#include "lib/util.h"

#define PIECE_BYTES 16384

int sealed_new(struct span bytes)
{
	cleanup_close int fd = memfd_create("sealed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int r = fd < 0 ? -errno : pwrite_all(fd, bytes.data, bytes.len, 0);

	if (r < 0)
		return r;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return -errno;
	return take_fd(&fd);
}

int sealed_new_writable(const char *name, size_t bytes)
{
	cleanup_close int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
		return -errno;
	return take_fd(&fd);
}

int sealed_read(int fd, struct buf *out)
{
	uint8_t piece[PIECE_BYTES];
	size_t before = out->len;
	ssize_t len = 0;
	int r = 0;

	for (off_t at = 0; r == 0 && (len = pread(fd, piece, sizeof(piece), at)) > 0; at += len)
		r = buf_put(out, piece, len);
	if (len < 0)
		r = -errno;
	explicit_bzero(piece, sizeof(piece));
	if (r < 0 && out->len > before) {
		explicit_bzero(out->data + before, out->len - before);
		out->len = before;
	}
	return r;
}
