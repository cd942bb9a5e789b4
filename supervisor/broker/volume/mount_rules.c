#include "supervisor/broker/volume/mount_rules.h"

#include <ctype.h>

/* What a guest and its agent cannot do without. */
static const struct {
	const char *path;
	bool whole; /* nor anything inside */
} reserved[] = {
	{ "/dev", true },  { "/proc", true }, { "/sys", true },
	{ "/etc", false }, { "/run", false }, { LAYERS_DIR, true },
};

bool volume_name_is_sound(const char *name, struct refusal *obstacle)
{
	const char *at = name;

	while (isalnum((unsigned char)*at) || *at == '-' || *at == '_')
		at++;
	return (at > name && !*at) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "a volume's name is 1 to %d letters, digits, dashes and underscores",
		      ITEM_NAME_SIZE - 1);
}

bool volume_size_is_sound(uint64_t *bytes, struct refusal *obstacle)
{
	if (*bytes < VOLUME_BYTES_MIN || *bytes > VOLUME_BYTES_MAX)
		return refuse(obstacle, REFUSED_INVALID,
			      "a volume's size is from %llu MiB to %llu GiB",
			      VOLUME_BYTES_MIN / MIB, VOLUME_BYTES_MAX / GIB);
	*bytes = ALIGN_UP(*bytes, VOLUME_BYTES_UNIT);
	return true;
}

static bool is_plain(const char *path)
{
	for (const char *at = path; *at; at++)
		if (iscntrl((unsigned char)*at))
			return false;
	do {
		size_t len = *path == '/' ? strcspn(++path, "/") : 0;

		if (len <= 2 && strspn(path, ".") >= len)
			return false;
		path += len;
	} while (*path);
	return true;
}

/* The directory may end in a slash. */
static bool is_within(const char *path, const char *directory)
{
	size_t len = strlen(directory);

	len -= directory[len - 1] == '/';
	return strncmp(path, directory, len) == 0 && (!path[len] || path[len] == '/');
}

static bool path_is_sound(const struct volume_mount *mount, struct refusal *obstacle)
{
	if (!is_plain(mount->path))
		return refuse(obstacle, REFUSED_INVALID,
			      "volumes: the path of %s must be absolute and not /, with no control "
			      "character and no empty, . or .. part",
			      mount->name);
	for (size_t i = 0; i < ARRAY_LEN(reserved); i++)
		if (reserved[i].whole ? is_within(mount->path, reserved[i].path) :
					strcmp(mount->path, reserved[i].path) == 0)
			return refuse(obstacle, REFUSED_INVALID,
				      "volumes: %s cannot be mounted on %s: the sandbox needs %s",
				      mount->name, mount->path, reserved[i].path);
	return true;
}

static bool go_together(const struct volume_mount *a, const struct volume_mount *b,
			struct refusal *obstacle)
{
	if (is_within(a->path, b->path) || is_within(b->path, a->path))
		return refuse(obstacle, REFUSED_INVALID, "volumes: the paths %s and %s overlap",
			      a->path, b->path);
	return !a->id[0] || strcmp(a->id, b->id) != 0 ||
	       (a->mode != VOLUME_WRITABLE && b->mode != VOLUME_WRITABLE) ||
	       refuse(obstacle, REFUSED_INVALID,
		      "volumes: %s is writable, so it can be mounted only once", a->name);
}

bool mounts_are_sound(const struct volume_mounts *mounts, struct refusal *obstacle)
{
	for (uint32_t bay = 0; bay < mounts->count; bay++) {
		if (!path_is_sound(&mounts->at[bay], obstacle))
			return false;
		for (uint32_t earlier = 0; earlier < bay; earlier++)
			if (!go_together(&mounts->at[earlier], &mounts->at[bay], obstacle))
				return false;
	}
	return true;
}

int mounts_writable_bay(const struct volume_mounts *mounts, const char *id)
{
	for (uint32_t bay = 0; bay < mounts->count; bay++)
		if (mounts->at[bay].mode == VOLUME_WRITABLE &&
		    (!id || strcmp(mounts->at[bay].id, id) == 0))
			return (int)bay;
	return -1;
}
