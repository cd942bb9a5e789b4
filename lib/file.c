#include "lib/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/util.h"

#define READ_STEP_BYTES (16 * KIB)
#define SETTING_SIZE 256

int write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = write(fd, (const char *)data + done, len - done);

		if (n < 0 && errno != EINTR)
			return -errno;
		done += MAX(n, 0);
	}
	return 0;
}

int pwrite_all(int fd, const void *data, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = pwrite(fd, (const char *)data + done, len - done, offset + (off_t)done);

		if (n < 0 && errno != EINTR)
			return -errno;
		done += MAX(n, 0);
	}
	return 0;
}

int pread_all(int fd, void *data, size_t len, off_t offset)
{
	for (size_t done = 0; done < len;) {
		ssize_t n = pread(fd, (char *)data + done, len - done, offset + (off_t)done);

		if (n == 0 || (n < 0 && errno != EINTR))
			return n == 0 ? -ENODATA : -errno;
		done += MAX(n, 0);
	}
	return 0;
}

int read_all(int fd, struct buf *out)
{
	while (out->len < out->max) {
		int n = buf_read(out, fd, READ_STEP_BYTES);

		if (n <= 0 && n != -EINTR)
			return n;
	}

	char more;
	ssize_t n = read(fd, &more, 1);

	if (n < 0)
		return -errno;
	return n > 0 ? -EMSGSIZE : 0;
}

int file_read(int dir, const char *path, struct buf *out)
{
	cleanup_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : read_all(fd, out);
}

int file_read_line(int dir, const char *path, char *line, size_t size)
{
	cleanup_buf struct buf text = BUF_INIT(size);
	int r = file_read(dir, path, &text);

	if (r < 0)
		return r;
	if (text.len > 0 && text.data[text.len - 1] == '\n')
		text.len--;
	if (text.len >= size)
		return -EMSGSIZE;
	memcpy(line, text.data, text.len);
	line[text.len] = '\0';
	return 0;
}

int file_write(int dir, const char *path, struct span contents, mode_t mode)
{
	cleanup_close int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	return fd < 0 ? -errno : write_all(fd, contents.data, contents.len);
}

int file_set(int dir, const char *path, const char *format, ...)
{
	char value[SETTING_SIZE];
	va_list args;

	va_start(args, format);
	int len = vsnprintf(value, sizeof(value), format, args);
	va_end(args);
	if (len < 0 || (size_t)len >= sizeof(value))
		return -EMSGSIZE;

	cleanup_close int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -errno : write_all(fd, value, len);
}

int each_name(int dir, int (*visit)(int dir, const char *name, void *context), void *context)
{
	/* A description of its own, since the place in a directory is shared. */
	cleanup_close int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	int r = 0;

	if (!listing)
		return -errno;
	take_fd(&fd);
	while (r == 0) {
		errno = 0;

		const struct dirent *entry = readdir(listing);

		if (!entry) {
			r = -errno;
			break;
		}
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			r = visit(dir, entry->d_name, context);
	}
	closedir(listing);
	return r;
}
