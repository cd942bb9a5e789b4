#include "lib/storage/volume.h"

void volume_mount_fields(struct wire *w, struct volume_mount *mount)
{
	WIRE_TEXT(w, mount->name);
	WIRE_TEXT(w, mount->path);
	wire_count(w, &mount->mode, VOLUME_MODES - 1);
	WIRE_TEXT(w, mount->id);
	wire_u64(w, &mount->generation);
}

void volume_mounts_fields(struct wire *w, struct volume_mounts *mounts)
{
	wire_count(w, &mounts->count, BAYS);
	for (uint32_t i = 0; i < mounts->count; i++)
		volume_mount_fields(w, &mounts->at[i]);
}
