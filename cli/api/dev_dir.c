#include "cli/api/dev_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/local/files.h"
#include "cli/terminal/text.h"
#include "lib/file.h"
#include "lib/util.h"

/* One name serves, because writers hold the directory's lock. */
#define DRAFT ".kiln-draft"

static int choose_path(char path[PATH_MAX], const char *given, struct error *err)
{
	if (!given)
		return files_default_dir(path, "XDG_STATE_HOME", ".local/state", "dev", err);
	if (snprintf(path, PATH_MAX, "%s", given) >= PATH_MAX)
		return fail(err, -ENAMETOOLONG, "the dev node's path is over %d bytes",
			    PATH_MAX - 1);
	return 0;
}

static bool is_empty(const char *path)
{
	DIR *listing = opendir(path);
	int entries = 0;

	if (!listing)
		return false;
	while (entries <= 2 && readdir(listing))
		entries++;
	closedir(listing);
	return entries <= 2;
}

int dev_dir_open(struct dev_dir *dir, const char *path, bool make, struct error *err)
{
	char chosen[PATH_MAX] = "";
	int r = choose_path(chosen, path, err);

	if (r == 0 && make)
		r = files_make_dir(chosen, err);
	if (r < 0)
		return r;
	dir->fd = open(chosen, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir->fd < 0 && errno == ENOENT)
		return fail(err, -ENOENT, "there is no dev node in %s; `kiln dev up` makes one",
			    chosen);
	if (dir->fd < 0 || !realpath(chosen, dir->path))
		return fail(err, -errno, "cannot open the directory %s: %m", chosen);
	/* One that holds other things keeps its mode. Our files in it are private anyway. */
	if (make && is_empty(dir->path) && fchmod(dir->fd, 0700) < 0)
		return fail(err, -errno, "cannot make %s private: %m", dir->path);

	cleanup_free char *word = text_shell_word(dir->path);
	char *option;

	if (!word || asprintf(&option, "%s%s", path ? " --dir " : "", path ? word : "") < 0)
		return fail(err, -ENOMEM, "out of memory");
	dir->option = option;
	return 0;
}

void dev_dir_done(struct dev_dir *dir)
{
	close_fd(&dir->fd);
	free(dir->option);
	dir->option = NULL;
}

bool dev_dir_has(const struct dev_dir *dir, const char *name)
{
	struct stat st;

	return fstatat(dir->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

int dev_dir_check(const struct dev_dir *dir, struct error *err)
{
	static const char *const names[] = {
		DEV_CA,		  DEV_CA_KEY,	   DEV_NODE_CERT,     DEV_NODE_KEY,
		DEV_CLIENT_CERT,  DEV_CLIENT_KEY,  DEV_DISK,	      DEV_DISK_ID,
		DEV_CONSOLE,	  DEV_PID,	   DEV_QEMU_LOG,      DEV_MONITOR,
		DEV_PORT,	  DEV_MEMORY,	   DEV_CPUS,	      DEV_CONFIG,
		DEV_IMAGE,	  DRAFT,	   DEV_APPROVER_CERT, DEV_APPROVER_KEY,
		DEV_AUDITOR_CERT, DEV_AUDITOR_KEY, DEV_DISK_KEY,      DEV_CONSOLE_CERT,
		DEV_CONSOLE_KEY,
	};

	if (dev_dir_has(dir, DEV_MARK))
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (dev_dir_has(dir, names[i]))
			return fail(
				err, -EEXIST,
				"a dev node would overwrite %s in %s, which is not marked as kiln's; "
				"move that file, or choose another directory with --dir",
				names[i], dir->path);
	}
	return 0;
}

int dev_dir_mark(const struct dev_dir *dir, struct error *err)
{
	cleanup_close int fd = openat(dir->fd, DEV_MARK,
				      O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || fsync(dir->fd) < 0)
		return fail(err, -errno, "cannot write in %s: %m", dir->path);
	return 0;
}

int dev_dir_draft(const struct dev_dir *dir, struct error *err)
{
	unlinkat(dir->fd, DRAFT, 0);

	int fd = openat(dir->fd, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? fail(err, -errno, "cannot write in %s: %m", dir->path) : fd;
}

int dev_dir_commit(const struct dev_dir *dir, int draft, const char *name, struct error *err)
{
	if (fsync(draft) < 0 || renameat(dir->fd, DRAFT, dir->fd, name) < 0 || fsync(dir->fd) < 0)
		return fail(err, -errno, "cannot write %s/%s: %m", dir->path, name);
	return 0;
}

int dev_dir_write(const struct dev_dir *dir, const char *name, struct span contents,
		  struct error *err)
{
	cleanup_close int draft = dev_dir_draft(dir, err);

	if (draft < 0)
		return draft;

	int r = write_all(draft, contents.data, contents.len);

	if (r < 0)
		return fail(err, r, "cannot write %s/%s: %s", dir->path, name, strerror(-r));
	return dev_dir_commit(dir, draft, name, err);
}

pid_t dev_dir_qemu(const struct dev_dir *dir)
{
	cleanup_close int fd = openat(dir->fd, DEV_PID, O_RDONLY | O_CLOEXEC);
	struct flock whole = { .l_type = F_WRLCK };

	if (fd < 0 || fcntl(fd, F_GETLK, &whole) < 0 || whole.l_type == F_UNLCK)
		return -1;
	return MAX(whole.l_pid, 0);
}

const struct dev_role *dev_role_find(const char *name)
{
	static const struct dev_role roles[] = {
		{ "operator", DEV_CLIENT_CERT, DEV_CLIENT_KEY },
		{ "approver", DEV_APPROVER_CERT, DEV_APPROVER_KEY },
		{ "auditor", DEV_AUDITOR_CERT, DEV_AUDITOR_KEY },
	};

	for (size_t i = 0; i < ARRAY_LEN(roles); i++)
		if (strcasecmp(name, roles[i].name) == 0)
			return &roles[i];
	return NULL;
}
