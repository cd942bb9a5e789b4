#include "supervisor/gateway/file/file_json.h"

#include <sys/stat.h>

#include "lib/text/json_strings.h"
#include "lib/text/json_time.h"

static const struct {
	const char *v1, *e2b;
} event_names[EVENT_KINDS] = {
	[EVENT_CREATE] = { "create", "EVENT_TYPE_CREATE" },
	[EVENT_WRITE] = { "write", "EVENT_TYPE_WRITE" },
	[EVENT_REMOVE] = { "remove", "EVENT_TYPE_REMOVE" },
	[EVENT_RENAME] = { "rename", "EVENT_TYPE_RENAME" },
	[EVENT_CHMOD] = { "chmod", "EVENT_TYPE_CHMOD" },
};

struct span path_name(struct span path)
{
	const uint8_t *slash = path.len > 1 ? memrchr(path.data, '/', path.len) : NULL;

	return slash ? span_of(slash + 1, path.data + path.len - slash - 1) : path;
}

/* Takes both references. */
static json_t *with(json_t *object, const char *name, json_t *value)
{
	if (json_object_set_new(object, name, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

/* Adds the exact bytes if a string could not hold them. */
static json_t *with_raw(json_t *object, const char *name, struct span bytes)
{
	return utf8_valid(bytes) ? object : with(object, name, json_from_bytes(bytes));
}

static json_t *with_metadata(json_t *object, struct span strings)
{
	struct cursor rest = cursor_of(strings);
	const char *key, *value;

	if (strings.len == 0)
		return object;

	json_t *metadata = json_object();

	while (cursor_string(&rest, &key) == 0 && cursor_string(&rest, &value) == 0)
		if (utf8_valid(span_text(key)))
			metadata = with(metadata, key, text_json(value));
	return with(object, "metadata", metadata);
}

static json_t *v1_entry(const struct file_entry *e)
{
	const char *type = S_ISREG(e->mode) ? "file" :
			   S_ISDIR(e->mode) ? "directory" :
			   S_ISLNK(e->mode) ? "symlink" :
					      "other";
	json_t *entry = json_pack("{s:o,s:o,s:s,s:I,s:i,s:o,s:o,s:o}", "name",
				  json_from_lossy(path_name(e->path)), "path",
				  json_from_lossy(e->path), "type", type, "size", e->size, "mode",
				  e->mode & 07777, "owner", text_json(e->owner), "group",
				  text_json(e->group), "modified_at", json_time(e->modified_ms));

	if (S_ISLNK(e->mode))
		entry = with_raw(with(entry, "target", json_from_lossy(e->target)), "raw_target",
				 e->target);
	return with_raw(entry, "raw_name", path_name(e->path));
}

static json_t *permissions_json(uint32_t mode)
{
	char text[] = "-rwxrwxrwx";

	text[0] = "?pc?d?b?-?l?s???"[(mode & S_IFMT) >> 12];
	for (int i = 0; i < 9; i++)
		if (!(mode & (S_IRUSR >> i)))
			text[1 + i] = '-';
	return json_string(text);
}

/* A link has the type and the mode of what it leads to. The SDKs do not list what has no type. */
static json_t *rpc_entry(const struct file_entry *e)
{
	uint32_t mode = e->resolved.len > 0 ? e->resolved_mode : e->mode;
	const char *type = S_ISREG(mode)    ? "FILE_TYPE_FILE" :
			   S_ISDIR(mode)    ? "FILE_TYPE_DIRECTORY" :
			   S_ISLNK(e->mode) ? "FILE_TYPE_SYMLINK" :
					      "FILE_TYPE_UNSPECIFIED";
	json_t *entry = json_pack("{s:o,s:s,s:o,s:o,s:i,s:o,s:o,s:o,s:o}", "name",
				  json_from_lossy(path_name(e->path)), "type", type, "path",
				  json_from_lossy(e->path), "size",
				  json_sprintf("%llu", (unsigned long long)e->size), "mode",
				  mode & 0777, "permissions", permissions_json(e->mode), "owner",
				  text_json(e->owner), "group", text_json(e->group), "modifiedTime",
				  json_time(e->modified_ms));

	if (!S_ISLNK(e->mode))
		return entry;
	return with(with(entry, "isSymlink", json_true()), "symlinkTarget",
		    json_from_lossy(e->resolved.len > 0 ? e->resolved : e->target));
}

static json_t *upload_entry(const struct file_entry *e)
{
	return json_pack("{s:o,s:o,s:s}", "name", json_from_lossy(path_name(e->path)), "path",
			 json_from_lossy(e->path), "type", "file");
}

json_t *entry_json(enum dialect dialect, const struct file_entry *entry)
{
	return with_metadata(dialect == DIALECT_V1   ? v1_entry(entry) :
			     dialect == DIALECT_ENVD ? upload_entry(entry) :
						       rpc_entry(entry),
			     entry->metadata);
}

json_t *event_json(enum dialect dialect, const struct file_event *event)
{
	bool v1 = dialect == DIALECT_V1;
	json_t *value = json_pack("{s:s,s:o}", "type",
				  v1 ? event_names[event->kind].v1 : event_names[event->kind].e2b,
				  "name", json_from_lossy(event->name));

	if (event->has_entry)
		value = with(value, "entry", entry_json(dialect, &event->entry));
	return v1 ? with_raw(value, "raw_name", event->name) : value;
}
