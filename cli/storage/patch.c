#include "cli/storage/patch.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include <utf8proc.h>

#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/util.h"

/* A file's length comes before it, and is filled in afterwards. */
#define LENGTH_FORMAT "%020lld\n"
#define LENGTH_BYTES 21

static const char *const branches[PATCH_SIDES] = { "old", "new" };

static int write_failure(const struct patch *patch, struct error *err)
{
	return fail(err, -EIO, "cannot write in %s: %m", patch->repository.path);
}

int patch_begin(struct patch *patch, struct error *err)
{
	int r = git_make_empty(&patch->repository, err);

	for (int side = 0; r == 0 && side < PATCH_SIDES; side++) {
		int fd = openat(patch->repository.fd, "stream", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

		patch->streams[side] = fd;
		if (fd < 0 || unlinkat(patch->repository.fd, "stream", 0) < 0 ||
		    dprintf(fd, "commit refs/heads/%s\ncommitter kiln <kiln> 0 +0000\ndata 0\n",
			    branches[side]) < 0)
			r = write_failure(patch, err);
	}
	return r;
}

void patch_done(struct patch *patch)
{
	close_fd(&patch->streams[PATCH_OLD]);
	close_fd(&patch->streams[PATCH_NEW]);
	temp_tree_done(&patch->repository);
}

/* HFS+ passes over characters that have no shape. */
static void drop_invisible(const char *name, char seen[NAME_MAX + 1])
{
	for (size_t left = strnlen(name, NAME_MAX); left > 0;) {
		utf8proc_int32_t c;
		utf8proc_ssize_t len = utf8proc_iterate((const uint8_t *)name, (ssize_t)left, &c);

		if (len <= 0 || utf8proc_category(c) != UTF8PROC_CATEGORY_CF) {
			len = 1;
			*seen++ = *name;
		}
		name += len;
		left -= len;
	}
	*seen = '\0';
}

/* NTFS drops dots and spaces from the end, and takes what follows a colon for a stream's name. */
static bool is_spelling(const char *part, const char *word)
{
	if (strncasecmp(part, word, strlen(word)) != 0)
		return false;
	part += strlen(word);
	part += strspn(part, ". ");
	return !*part || *part == ':';
}

bool patch_refuses(const char *name, mode_t mode)
{
	char seen[NAME_MAX + 1], *rest = seen;

	drop_invisible(name, seen);
	for (const char *part; (part = strsep(&rest, "\\"));) {
		if (is_spelling(part, ".git") || is_spelling(part, "git~1") ||
		    (S_ISLNK(mode) && is_spelling(part, ".gitmodules")))
			return true;
	}
	return false;
}

int patch_begin_file(struct patch *patch, enum patch_side side, const char *path, mode_t mode,
		     struct error *err)
{
	static char quoted[4 * PATH_MAX];
	int fd = patch->streams[side];
	char *end = quoted;

	for (size_t i = 0; path[i] && i < PATH_MAX - 1; i++)
		end += sprintf(end, "\\%03o", (uint8_t)path[i]);
	if (dprintf(fd, "M %o inline \"%s\"\ndata " LENGTH_FORMAT,
		    S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644), quoted,
		    0LL) < 0)
		return write_failure(patch, err);
	patch->contents_at = lseek(fd, 0, SEEK_CUR);
	return 0;
}

int patch_end_file(struct patch *patch, enum patch_side side, struct error *err)
{
	int fd = patch->streams[side];
	char length[LENGTH_BYTES + 1];

	snprintf(length, sizeof(length), LENGTH_FORMAT,
		 (long long)(lseek(fd, 0, SEEK_CUR) - patch->contents_at));
	if (pwrite_all(fd, length, LENGTH_BYTES, patch->contents_at - LENGTH_BYTES) < 0 ||
	    write_all(fd, "\n", 1) < 0)
		return write_failure(patch, err);
	return 0;
}

static bool pass_on(FILE *in, FILE *out)
{
	cleanup_free char *line = NULL;
	bool on_terminal = isatty(fileno(out)), any = false;
	size_t size = 0;

	for (ssize_t len; (len = getline(&line, &size, in)) > 0; any = true) {
		len -= line[len - 1] == '\n';
		if (on_terminal)
			text_put_harmless(out, span_of(line, len));
		else
			fwrite(line, 1, len, out);
		fputc('\n', out);
	}
	return any;
}

int patch_write(struct patch *patch, FILE *out, struct error *err)
{
	struct git_place place = { .dir = patch->repository.path, .alone = true };
	cleanup_buf struct buf unused = BUF_INIT(KIB);
	cleanup_git struct git git = {};
	int r = 0;

	for (int side = 0; r == 0 && side < PATCH_SIDES; side++) {
		lseek(patch->streams[side], 0, SEEK_SET);
		r = git_run(&place, GIT_WORDS("fast-import", "--quiet", "--depth=0"),
			    patch->streams[side], &unused, err);
		close_fd(&patch->streams[side]);
	}
	r = r	  ?:
		    git_start(&git, &place,
			      GIT_WORDS("diff-tree", "--patch", "--binary",
					patch->kind_changed ? "--no-renames" : "--find-renames",
					branches[PATCH_OLD], branches[PATCH_NEW], "--"),
			      -1, err);
	if (r < 0)
		return r;

	bool any = pass_on(git.output, out);

	r = git_finish(&git, err);
	if (r == 0 && (fflush(out) != 0 || ferror(out)))
		return fail(err, -EIO, "cannot write the patch: %m");
	return r ?: any;
}
