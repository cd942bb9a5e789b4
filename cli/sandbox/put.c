#include "cli/sandbox/put.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/json.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/msg/agent_msg.h"

#define PUT_DEPTH_MAX 128
#define STREAM_MODE 0644

static int add_file(struct put *put, const char *local, const char *path, mode_t mode,
		    struct error *err)
{
	cleanup_buf struct buf bytes = BUF_INIT(PUT_BYTES_MAX - put->bytes);

	if (!utf8_valid(span_text(path)))
		return fail(err, -EILSEQ, "--put: the name %s is not UTF-8", path);
	if (json_object_get(put->files, path))
		return fail(err, -EEXIST, "--put: two files would be %s", path);
	if (json_object_size(put->files) == RUN_FILES_MAX)
		return fail(err, -EMSGSIZE, "--put: there are over %d files; send an archive",
			    RUN_FILES_MAX);

	int r = file_read(AT_FDCWD, local, &bytes);

	if (r == -EMSGSIZE)
		return fail(
			err, r,
			"--put: with %s the files are over %llu MiB; standard input has no limit",
			local, PUT_BYTES_MAX / MIB);
	if (r < 0)
		return fail(err, r, "--put: cannot read %s: %s", local, strerror(-r));
	put->bytes += bytes.len;

	json_t *file = json_pack("{s:o,s:i}", "base64", json_from_base64(buf_span(&bytes)), "mode",
				 (int)(mode & 0777));

	return json_set(put->files, path, file, err);
}

static int join(char joined[PATH_MAX], const char *dir, const char *name, struct error *err)
{
	const char *slash = !dir[0] || dir[strlen(dir) - 1] == '/' ? "" : "/";

	if (snprintf(joined, PATH_MAX, "%s%s%s", dir, slash, name) >= PATH_MAX)
		return fail(err, -ENAMETOOLONG, "--put: a path is over %d bytes: %s", PATH_MAX - 1,
			    dir);
	return 0;
}

static void listing_close(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

/* Links are not followed: one could hand the sandbox a file that the user never meant to. */
// NOLINTNEXTLINE(misc-no-recursion): PUT_DEPTH_MAX bounds it
static int add_tree(struct put *put, const char *local, const char *path, int depth,
		    struct error *err)
{
	if (depth > PUT_DEPTH_MAX)
		return fail(err, -ELOOP, "--put: directories are over %d deep: %s", PUT_DEPTH_MAX,
			    local);

	__attribute__((cleanup(listing_close))) DIR *listing = opendir(local);
	const struct dirent *entry;

	while (listing && (errno = 0, entry = readdir(listing))) {
		char inner_local[PATH_MAX] = "", inner_path[PATH_MAX] = "";
		struct stat st;

		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;

		int r = join(inner_local, local, entry->d_name, err);

		r = r ?: join(inner_path, path, entry->d_name, err);
		if (r < 0)
			return r;
		if (lstat(inner_local, &st) < 0)
			r = fail(err, -errno, "--put: cannot read %s: %m", inner_local);
		else if (S_ISDIR(st.st_mode))
			r = add_tree(put, inner_local, inner_path, depth + 1, err);
		else if (S_ISREG(st.st_mode))
			r = add_file(put, inner_local, inner_path, st.st_mode, err);
		else
			say("--put: leaving out %s, which is a link or a special file",
			    inner_local);
		if (r < 0)
			return r;
	}
	return errno ? fail(err, -errno, "--put: cannot read %s: %m", local) : 0;
}

/* Either side may hold colons: LOCAL is the longest start that exists. Returns PATH, or "". */
static const char *split(char *argument)
{
	size_t len = strlen(argument), first = strcspn(argument, ":");

	for (size_t at = len; at > first; at--) {
		if (at < len && argument[at] != ':')
			continue;

		char kept = argument[at];

		argument[at] = '\0';
		if (access(argument, F_OK) == 0)
			return argument + MIN(at + 1, len);
		argument[at] = kept;
	}
	argument[first] = '\0';
	return argument + MIN(first + 1, len);
}

static const char *base_name(char *path)
{
	for (size_t len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
		path[len - 1] = '\0';

	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? "" : name;
}

int put_add(struct put *put, const char *argument, struct error *err)
{
	cleanup_free char *local = strdup(argument);
	char inside[PATH_MAX];
	struct stat st;

	if (!local)
		return fail(err, -ENOMEM, "out of memory");

	const char *path = split(local);

	if (stat(local, &st) < 0)
		return fail(err, -errno, "--put: cannot read \"%s\": %m", local);
	if (S_ISDIR(st.st_mode))
		return add_tree(put, local, path[0] ? path : base_name(local), 0, err);
	if (!path[0] || strcmp(path, ".") == 0 || path[strlen(path) - 1] == '/') {
		int r = join(inside, path, base_name(local), err);

		if (r < 0)
			return r;
		path = inside;
	}
	return add_file(put, local, path, S_ISREG(st.st_mode) ? st.st_mode : STREAM_MODE, err);
}
