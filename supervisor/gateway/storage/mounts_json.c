#include "supervisor/gateway/storage/mounts_json.h"

#include <stdio.h>

#include "lib/text/json_strings.h"
#include "supervisor/gateway/json/field.h"
#include "supervisor/gateway/json/json_load.h"
#include "supervisor/gateway/storage/volume_request.h"

#define LABEL_SIZE 48

static const char *const mode_names[VOLUME_MODES] = {
	[VOLUME_READ_ONLY] = "read-only",
	[VOLUME_LAYERED] = "layered",
	[VOLUME_WRITABLE] = "writable",
};

static int read_mode(const json_t *value, uint32_t *mode, struct problem *problem)
{
	for (*mode = 0; *mode < VOLUME_MODES; ++*mode)
		if (value ? field_is(value, mode_names[*mode]) : *mode == VOLUME_WRITABLE)
			return 0;
	return problem_invalid(problem, "a volume's mode must be writable, read-only or layered");
}

static int read_mount(json_t *object, enum dialect dialect, const char *where,
		      struct volume_mount *mount, struct problem *problem)
{
	const char *const names[] = { "name", "path", dialect == DIALECT_V1 ? "mode" : NULL, NULL };
	char label[LABEL_SIZE + sizeof(".name")];

	*mount = (struct volume_mount){ .generation = 0 };
	if (!json_is_object(object))
		return problem_invalid(problem, "%s must be an object with a name and a path",
				       where);
	snprintf(label, sizeof(label), "%s.name", where);
	if (json_check_members(object, names, where, problem) < 0 ||
	    field_copy(field_string(field_of(object, "name")), label, mount->name,
		       sizeof(mount->name), problem) < 0)
		return -EINVAL;
	snprintf(label, sizeof(label), "%s.path", where);
	if (field_copy(field_string(field_of(object, "path")), label, mount->path,
		       sizeof(mount->path), problem) < 0)
		return -EINVAL;
	if (mount->path[0] != '/' || !path_tidy(mount->path) || !mount->path[1])
		return problem_invalid(problem, "%s must be absolute, have no .., and not be /",
				       label);
	return read_mode(field_of(object, "mode"), &mount->mode, problem);
}

int mounts_read(const json_t *body, enum dialect dialect, struct volume_mounts *mounts,
		struct problem *problem)
{
	const char *field = dialect == DIALECT_V1 ? "volumes" : "volumeMounts";
	const json_t *list = field_of(body, field);
	char where[LABEL_SIZE];

	if (list && (!json_is_array(list) || json_array_size(list) > BAYS))
		return problem_invalid(problem, "%s must be a list of at most %d", field, BAYS);
	mounts->count = json_array_size(list);
	for (uint32_t i = 0; i < mounts->count; i++) {
		snprintf(where, sizeof(where), "%s[%u]", field, i);
		if (read_mount(json_array_get(list, i), dialect, where, &mounts->at[i], problem) <
		    0)
			return -EINVAL;
	}
	return 0;
}

static json_t *mount_json(const struct volume_mount *m, enum dialect dialect)
{
	json_t *path = text_json(m->path);

	if (dialect != DIALECT_V1)
		return json_pack("{s:s,s:o}", "name", m->name, "path", path);
	return json_pack("{s:s,s:s,s:o,s:s,s:I}", "name", m->name, "id", m->id, "path", path,
			 "mode", mode_names[m->mode], "generation", m->generation);
}

json_t *mounts_json(const struct volume_mounts *mounts, enum dialect dialect)
{
	cleanup_json json_t *list = json_array();

	for (uint32_t i = 0; i < mounts->count; i++)
		if (json_array_append_new(list, mount_json(&mounts->at[i], dialect)) < 0)
			return NULL;
	return json_incref(list);
}

int mounts_put(struct buf *frames, const struct volume_mounts *mounts)
{
	struct agent_msg m;
	int r = 0;

	m.type = AGENT_MOUNT;
	for (m.mount.bay = 0; r == 0 && m.mount.bay < mounts->count; m.mount.bay++) {
		m.mount.volume = mounts->at[m.mount.bay];
		r = agent_put(frames, &m);
	}
	return r;
}
