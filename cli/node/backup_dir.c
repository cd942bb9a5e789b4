#include "cli/node/backup_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "cli/api/reply.h"
#include "lib/clock.h"
#include "lib/file.h"

#define LIST_PATTERN "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9]*Z.json"
#define ARCHIVE_END ".kiln"

struct lists {
	struct dirent **at; /* oldest first */
	int count;
};

static void lists_done(struct lists *lists)
{
	while (lists->count > 0)
		free(lists->at[--lists->count]);
	free((void *)lists->at);
}

#define cleanup_lists __attribute__((cleanup(lists_done)))

static int is_list(const struct dirent *entry)
{
	return fnmatch(LIST_PATTERN, entry->d_name, 0) == 0;
}

static int find_lists(const char *dir, struct lists *lists, struct error *err)
{
	int count = scandir(dir, &lists->at, is_list, alphasort);

	if (count < 0)
		return fail(err, -errno, "cannot read %s: %m", dir);
	lists->count = count;
	return 0;
}

static struct path path_in(const char *dir, const char *name)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%.*s/%.*s", PKI_DIR_PATH_SIZE, dir, NAME_MAX, name);
	return path;
}

int backup_dir_open(const char *dir, struct error *err)
{
	if (strlen(dir) >= PKI_DIR_PATH_SIZE)
		return fail(err, -ENAMETOOLONG, "the directory's name is over %d bytes",
			    PKI_DIR_PATH_SIZE - 1);

	struct path items = path_in(dir, BACKUP_ITEMS);
	int r = files_make_dir(items.text, err);

	if (r < 0)
		return r;

	cleanup_close int fd = open(items.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return fail(err, -errno, "cannot open %s: %m", items.text);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return fail(err, -EBUSY, "another backup is being written to %s", dir);
	return take_fd(&fd);
}

static int read_list(const char *path, json_t **list, struct error *err)
{
	cleanup_buf struct buf text = BUF_INIT(BACKUP_LIST_BYTES_MAX);
	json_error_t where;
	int r = files_read(path, &text, err);

	if (r < 0)
		return r;

	cleanup_json json_t *value = json_loadb(buf_text(&text), text.len, 0, &where);

	if (!value)
		return fail(err, -EBADMSG, "%s is not a backup's list: line %d is not JSON", path,
			    where.line);
	if (json_count(value, "kiln_backup") != BACKUP_FORMAT ||
	    !json_is_array(json_object_get(value, "items")))
		return fail(err, -EBADMSG, "%s is not a backup's list, or is of a later release",
			    path);
	*list = json_incref(value);
	return 0;
}

int backup_read(const char *path, json_t **list, struct path *found, struct error *err)
{
	cleanup_lists struct lists lists = {};
	struct stat st;

	snprintf(found->text, sizeof(found->text), "%.*s", PKI_DIR_PATH_SIZE, path);
	if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return read_list(path, list, err);

	int r = find_lists(path, &lists, err);

	if (r < 0 || lists.count == 0)
		return r ?: fail(err, -ENOENT, "there is no backup in %s", path);
	*found = path_in(path, lists.at[lists.count - 1]->d_name);
	return read_list(found->text, list, err);
}

bool backup_name_is_sound(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

	return len > 0 && len < NAME_MAX / 2 && strcmp(name + len, ARCHIVE_END) == 0;
}

struct path backup_archive_path(const struct path *list, const char *name)
{
	const char *slash = strrchr(list->text, '/');
	struct path path;

	snprintf(path.text, sizeof(path.text), "%.*s" BACKUP_ITEMS "/%s",
		 slash ? (int)(slash + 1 - list->text) : 0, list->text, name);
	return path;
}

int backup_write(const char *dir, const json_t *list, struct path *written, struct error *err)
{
	cleanup_free char *text = json_dumps(list, JSON_INDENT(1));
	uint64_t now_ms = realtime_ms();
	time_t now = (time_t)(now_ms / 1000);
	char name[64];
	struct tm tm;

	if (!text)
		return fail(err, -ENOMEM, "out of memory");

	size_t len = strftime(name, sizeof(name), "%Y-%m-%dT%H%M%S", gmtime_r(&now, &tm));

	snprintf(name + len, sizeof(name) - len, ".%03uZ.json", (unsigned int)(now_ms % 1000));
	*written = path_in(dir, name);
	return files_create(written->text, span_text(text), PRIVATE_MODE, err);
}

static int remove_unnamed(int dir, const char *name, void *named)
{
	if (!backup_name_is_sound(name) || json_object_get(named, name))
		return 0;
	return unlinkat(dir, name, 0) < 0 ? -errno : 0;
}

static int note_archives(const char *path, json_t *named, struct error *err)
{
	cleanup_json json_t *list = NULL;
	int r = read_list(path, &list, err);
	const json_t *items = json_object_get(list, "items");

	for (size_t i = 0; r == 0 && i < json_array_size(items); i++)
		if (json_object_set(named, json_text(json_array_get(items, i), "file"),
				    json_true()) < 0)
			r = fail(err, -ENOMEM, "out of memory");
	return r;
}

/* Nothing goes until all that stays has been read. */
int backup_prune(const char *dir, int items, uint32_t keep, struct error *err)
{
	cleanup_json json_t *named = json_object();
	cleanup_lists struct lists lists = {};
	int r = find_lists(dir, &lists, err), old = MAX(lists.count - (int)keep, 0);

	for (int i = old; r == 0 && i < lists.count; i++)
		r = note_archives(path_in(dir, lists.at[i]->d_name).text, named, err);
	for (int i = 0; r == 0 && i < old; i++)
		if (unlink(path_in(dir, lists.at[i]->d_name).text) < 0)
			r = fail(err, -errno, "cannot remove %s in %s: %m", lists.at[i]->d_name,
				 dir);
	if (r == 0 && (r = each_name(items, remove_unnamed, named)) < 0)
		return fail(err, r, "cannot remove old archives in %s: %s", dir, strerror(-r));
	return r;
}
