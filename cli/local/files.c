#include "cli/local/files.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/util.h"

#define KEY_SEARCH_BYTES MIB

int files_default_dir(char path[PATH_MAX], const char *variable, const char *under_home,
		      const char *name, struct error *err)
{
	const char *base = getenv(variable), *home = getenv("HOME");
	int len;

	if (base && base[0] == '/')
		len = snprintf(path, PATH_MAX, "%s/kiln/%s", base, name);
	else if (home && home[0])
		len = snprintf(path, PATH_MAX, "%s/%s/kiln/%s", home, under_home, name);
	else
		return fail(err, -EINVAL, "there is no default directory: set HOME, or give --dir");
	if (len >= PATH_MAX)
		return fail(err, -ENAMETOOLONG, "the default directory's path is over %d bytes",
			    PATH_MAX - 1);
	return 0;
}

int files_make_dir(const char *path, struct error *err)
{
	char part[PATH_MAX];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		if (mkdir(part, 0700) < 0 && errno != EEXIST)
			return fail(err, -errno, "cannot make the directory %s: %m", part);
	}
	return 0;
}

bool files_exist(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

int files_read(const char *path, struct buf *text, struct error *err)
{
	size_t max = text->max;
	int r = strcmp(path, "-") == 0 ? read_all(STDIN_FILENO, text) :
					 file_read(AT_FDCWD, path, text);

	if (r == -EMSGSIZE)
		return fail(err, r, "%s is over %llu KiB; check that it is the right file", path,
			    max / KIB);
	text->max++;
	r = r ?: buf_put(text, "", 1);
	if (r < 0)
		return fail(err, r, "cannot read %s: %s", path, strerror(-r));
	text->len--;
	return 0;
}

static int sync_parent(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);

	cleanup_close int dir = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 || fsync(dir) < 0 ? -errno : 0;
}

/* publish is link(), which fails if the name is taken, or rename(). */
static int save(const char *path, struct span contents, mode_t mode,
		int (*publish)(const char *from, const char *to), struct error *err)
{
	char draft[PATH_MAX + 16];
	mode_t mask = umask(0);

	umask(mask);
	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);

	cleanup_close int fd = mkostemp(draft, O_CLOEXEC);

	if (fd < 0)
		return fail(err, -errno, "cannot write %s: %m", path);

	int r = write_all(fd, contents.data, contents.len);

	if (r == 0 && (fchmod(fd, mode & ~mask) < 0 || fsync(fd) < 0 || publish(draft, path) < 0))
		r = -errno;
	unlink(draft);
	r = r ?: sync_parent(path);
	if (r == -EEXIST)
		return fail(err, r, "%s exists already, and is kept; move it away first", path);
	return r < 0 ? fail(err, r, "cannot write %s: %s", path, strerror(-r)) : 0;
}

int files_create(const char *path, struct span contents, mode_t mode, struct error *err)
{
	return save(path, contents, mode, link, err);
}

static bool holds_key(const char *path)
{
	static const char mark[] = "PRIVATE KEY-----";
	cleanup_buf struct buf text = BUF_INIT(KEY_SEARCH_BYTES);

	file_read(AT_FDCWD, path, &text);
	return text.len > 0 && memmem(text.data, text.len, mark, strlen(mark));
}

int files_replace(const char *path, struct span contents, mode_t mode, struct error *err)
{
	char real[PATH_MAX];
	struct stat st;

	if (stat(path, &st) < 0)
		return save(path, contents, mode, rename, err);
	if (!S_ISREG(st.st_mode) || !realpath(path, real))
		return fail(err, -EINVAL, "%s is not a regular file; choose another name", path);
	if (holds_key(real))
		return fail(
			err, -EEXIST,
			"%s holds a private key, and kiln never overwrites one; move the key to "
			"a file of its own, or choose another name",
			path);
	return save(real, contents, mode & st.st_mode, rename, err);
}
