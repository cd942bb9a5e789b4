#include "cli/storage/guest_entry.h"

#include "cli/api/reply.h"
#include "lib/util.h"

/* The node gives raw_key too where key, being JSON, cannot hold the bytes. */
static int read_text(const json_t *value, const char *key, const char *raw_key, char *text,
		     size_t size)
{
	cleanup_buf struct buf bytes = BUF_INIT(2 * size);

	if (json_to_bytes(json_object_get(value, raw_key) ?: json_object_get(value, key), &bytes) <
		    0 ||
	    bytes.len == 0 || bytes.len >= size || memchr(bytes.data, '\0', bytes.len))
		return -EBADMSG;
	memcpy(text, bytes.data, bytes.len);
	text[bytes.len] = '\0';
	return 0;
}

int guest_entry_read(const json_t *value, struct guest_entry *entry)
{
	const char *type = json_text(value, "type");

	if (!type[0] || !json_is_integer(json_object_get(value, "mode")))
		return -EBADMSG;
	entry->size = json_count(value, "size");
	entry->mode = json_count(value, "mode") & 0777;
	entry->mode |= strcmp(type, "file") == 0      ? S_IFREG :
		       strcmp(type, "directory") == 0 ? S_IFDIR :
		       strcmp(type, "symlink") == 0   ? S_IFLNK :
							0;
	return S_ISLNK(entry->mode) ?
		       read_text(value, "target", "raw_target", entry->target, PATH_MAX) :
		       0;
}

int guest_entry_name(const json_t *value, char name[NAME_MAX + 1])
{
	if (read_text(value, "name", "raw_name", name, NAME_MAX + 1) < 0 || strchr(name, '/') ||
	    strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return -EBADMSG;
	return 0;
}
