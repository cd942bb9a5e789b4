#include "init/disks/mapper.h"

#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "lib/text/hex.h"

#define CONTROL_PATH "/dev/" DM_DIR "/" DM_CONTROL_NODE

struct order {
	struct dm_ioctl head;
	struct dm_target_spec target;
	char parameters[HEX_SIZE(LUKS_KEY_BYTES) + DEVICE_PATH_SIZE + 64];
};

static int call(const struct disk *disk, unsigned int request, struct order *order)
{
	cleanup_close int control = open(CONTROL_PATH, O_RDWR | O_CLOEXEC);
	const char *slash = strrchr(disk->state.path, '/');

	order->head.version[0] = DM_VERSION_MAJOR;
	order->head.data_size = sizeof(*order);
	order->head.data_start = offsetof(struct order, target);
	/* The kernel then wipes its copy of the order. */
	order->head.flags = DM_SECURE_DATA_FLAG;
	snprintf(order->head.name, sizeof(order->head.name), "kiln-%s",
		 slash ? slash + 1 : disk->state.path);
	return control < 0 || ioctl(control, (int)request, order) < 0 ? -errno : 0;
}

static int load(const struct disk *disk)
{
	struct order order = {
		.head.target_count = 1,
		.target = { .length = (disk->state.bytes - LUKS_PAYLOAD_OFFSET) / LUKS_SECTOR_BYTES,
			    .target_type = "crypt" },
	};
	char key[HEX_SIZE(LUKS_KEY_BYTES)];

	hex_encode(key, disk->key->bytes, sizeof(disk->key->bytes));
	snprintf(order.parameters, sizeof(order.parameters),
		 LUKS_CIPHER " %s 0 %s %llu 1 allow_discards", key, disk->state.path,
		 LUKS_PAYLOAD_OFFSET / LUKS_SECTOR_BYTES);

	int r = call(disk, DM_TABLE_LOAD, &order);

	explicit_bzero(key, sizeof(key));
	explicit_bzero(&order, sizeof(order));
	return r;
}

int mapper_open(struct disk *disk, struct error *err)
{
	struct order resumed = {};
	int r = mapper_close(disk) ?: call(disk, DM_DEV_CREATE, &(struct order){});

	r = r ?: load(disk);
	/* Without its flag, this request is the one that resumes. */
	r = r ?: call(disk, DM_DEV_SUSPEND, &resumed);
	if (r < 0) {
		mapper_close(disk);
		return fail(err, r, "open %s with dm-crypt: %s", disk_title(disk).text,
			    strerror(-r));
	}
	snprintf(disk->mapped, sizeof(disk->mapped), "/dev/dm-%u", minor(resumed.head.dev));
	return 0;
}

int mapper_close(struct disk *disk)
{
	int r = call(disk, DM_DEV_REMOVE, &(struct order){});

	if (r < 0 && r != -ENXIO)
		return r;
	disk->mapped[0] = '\0';
	return 0;
}

bool mapper_is_open(const struct disk *disk)
{
	return call(disk, DM_DEV_STATUS, &(struct order){}) == 0;
}
