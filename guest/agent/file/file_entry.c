#include "guest/agent/file/file_entry.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "guest/agent/file/file_path.h"

#define ACCOUNT_LINE_MAX (16 * KIB)

static void name_or_number(char out[AGENT_USER_SIZE], const char *name, unsigned number)
{
	if (name && strlen(name) < AGENT_USER_SIZE)
		memcpy(out, name, strlen(name) + 1);
	else
		snprintf(out, AGENT_USER_SIZE, "%u", number);
}

static void find_names(struct entry_reader *reader, const struct stat *st)
{
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	char line[ACCOUNT_LINE_MAX];

	if (reader->uid != st->st_uid) {
		getpwuid_r(st->st_uid, &user, line, sizeof(line), &found_user);
		name_or_number(reader->owner, found_user ? user.pw_name : NULL, st->st_uid);
	}
	if (reader->gid != st->st_gid) {
		getgrgid_r(st->st_gid, &group, line, sizeof(line), &found_group);
		name_or_number(reader->group, found_group ? group.gr_name : NULL, st->st_gid);
	}
	reader->uid = st->st_uid;
	reader->gid = st->st_gid;
}

/* A value that holds a NUL, or for which there is no room, is left out. */
static struct span read_metadata(struct entry_reader *reader, const char *path)
{
	char names[2 * ENTRY_METADATA_MAX];
	ssize_t names_len = listxattr(path, names, sizeof(names));
	struct cursor rest = cursor_of(span_of(names, MAX(names_len, 0)));
	const char *name;
	size_t len = 0;

	while (cursor_string(&rest, &name) == 0) {
		if (!is_metadata(name))
			continue;

		const char *key = name + strlen(METADATA_PREFIX);
		size_t start = len + strlen(key) + 1;

		if (start + 1 >= sizeof(reader->metadata))
			continue;

		char *value = reader->metadata + start;
		ssize_t n = getxattr(path, name, value, sizeof(reader->metadata) - start - 1);

		if (n < 0 || memchr(value, '\0', n))
			continue;
		memcpy(reader->metadata + len, key, start - len);
		value[n] = '\0';
		len = start + n + 1;
	}
	return span_of(reader->metadata, len);
}

static void read_link(struct entry_reader *reader, const char *path, struct file_entry *entry)
{
	ssize_t len = readlink(path, reader->target, sizeof(reader->target));
	struct stat st;

	entry->target = span_of(reader->target, MAX(len, 0));
	if (realpath(path, reader->resolved) && stat(path, &st) == 0) {
		entry->resolved = span_text(reader->resolved);
		entry->resolved_mode = st.st_mode;
	}
}

uint64_t entry_time_ms(struct timespec time)
{
	if (time.tv_sec < 0)
		return 0;
	return MIN((uint64_t)time.tv_sec, ENTRY_TIME_MAX_MS / 1000) * 1000 + time.tv_nsec / 1000000;
}

int entry_read(struct entry_reader *reader, const char *path, bool follow, struct file_entry *entry)
{
	struct stat st;

	if ((follow ? stat(path, &st) : lstat(path, &st)) < 0)
		return path_lookup_error();
	*entry = (struct file_entry){
		.path = span_text(path),
		.mode = st.st_mode,
		.size = st.st_size,
		.modified_ms = entry_time_ms(st.st_mtim),
		.metadata = read_metadata(reader, path),
	};
	find_names(reader, &st);
	memcpy(entry->owner, reader->owner, sizeof(entry->owner));
	memcpy(entry->group, reader->group, sizeof(entry->group));
	if (S_ISLNK(st.st_mode))
		read_link(reader, path, entry);
	return 0;
}
