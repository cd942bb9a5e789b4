/* Volumes: ext4 images that a tenant owns, and that only a guest ever mounts. */
#pragma once

#include "lib/msg/wire.h"
#include "lib/node.h"
#include "lib/util.h"

/* Whatever a tenant has stored has an id: SANDBOX_ID_RANDOM random letters and digits. */
#define ITEM_ID_SIZE (SANDBOX_ID_RANDOM + 1)
#define ITEM_NAME_SIZE TEMPLATE_NAME_SIZE

#define VOLUME_BYTES_MIN (128 * MIB)
#define VOLUME_BYTES_DEFAULT (10 * GIB)
#define VOLUME_BYTES_MAX (1024 * GIB)
#define VOLUME_BYTES_UNIT MIB
/* The user and group that own a new volume, and all that is pushed to one: the account `user`. */
#define VOLUME_OWNER 1000

/* A sandbox has so many bays, and each takes one volume. */
#define BAYS 8
#define FIRST_BAY_DEVICE 4 /* among the virtio-mmio devices of the kernel's command line */
#define VOLUME_PATH_SIZE 256
/* In the guest, followed by a layered volume's bay, and then "/lower" or "/upper". */
#define LAYERS_DIR "/run/kiln-layers/"

/* E2B's routes for a volume's contents, which take its token in place of an API key. */
#define VOLUME_CONTENT_PATH "/volumecontent/"

enum volume_mode {
	VOLUME_READ_ONLY,
	VOLUME_LAYERED, /* read-only, under a writable layer on the sandbox's own disk */
	VOLUME_WRITABLE,
	VOLUME_MODES
};

struct volume_mount {
	char name[ITEM_NAME_SIZE];   /* a client may give an id here */
	char path[VOLUME_PATH_SIZE]; /* absolute and plain; empty if only AGENT_VOLUME reaches it */
	uint32_t mode;		     /* enum volume_mode */
	/* The broker fills these in. */
	char id[ITEM_ID_SIZE];
	uint64_t generation;
};

/* Each is in the bay of its index. */
struct volume_mounts {
	uint32_t count;
	struct volume_mount at[BAYS];
};

void volume_mount_fields(struct wire *w, struct volume_mount *mount);
void volume_mounts_fields(struct wire *w, struct volume_mounts *mounts);
