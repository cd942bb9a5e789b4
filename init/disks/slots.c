#include "init/disks/slots.h"

#include <fcntl.h>
#include <stdio.h>

#include "init/disks/format.h"
#include "init/disks/grubenv.h"
#include "lib/file.h"
#include "lib/linux/mounts.h"
#include "lib/linux/sealed.h"
#include "lib/log.h"
#include "lib/msg/disks_msg.h"
#include "lib/storage/state_format.h"
#include "lib/update/update_file.h"

#define MOUNT_DIR "/run/slot"
#define GRUBENV MOUNT_DIR "/grub/grubenv"
#define MANIFEST "manifest"
#define UNFINISHED "kernel.new"

#define SECTOR_BYTES 512
#define FAT_ENTRY_BYTES 32
#define FAT_TABLES_MAX 2
#define FAT_TABLE_SECTORS_MAX 256

static int mount_fat(const char *path, bool writable, struct error *err)
{
	const struct mount_point point = { path, MOUNT_DIR, "vfat",
					   MOUNT_INERT | (writable ? 0 : MS_RDONLY), NULL };

	return mount_all(&point, 1, err);
}

static int read_from(const char *partition, const char *path, struct buf *text, struct error *err)
{
	int r = mount_fat(partition, false, err);

	if (r < 0)
		return r;
	r = file_read(AT_FDCWD, path, text);
	umount(MOUNT_DIR);
	return r < 0 ? fail(err, r, "read %s: %s", strrchr(path, '/') + 1, strerror(-r)) : 0;
}

void slots_survey(const struct disk *own, struct slots *slots)
{
	cleanup_buf struct buf text = BUF_INIT(UPDATE_HEAD_MAX);
	struct update_manifest manifest;
	struct error err;

	if (!partition_exists(&own->boot) || !partition_exists(&own->system[0]) ||
	    !partition_exists(&own->system[1]))
		return;
	if (read_from(own->boot.path, GRUBENV, &text, &err) < 0) {
		log_line("the node cannot be updated: %s", err.text);
		return;
	}
	grubenv_parse(buf_span(&text), &slots->choice);
	memcpy(slots->paths.boot, own->boot.path, SLOTS_PATH_SIZE);
	for (size_t i = 0; i < SYSTEM_SLOTS; i++) {
		buf_drop(&text, text.len);
		memcpy(slots->paths.system[i], own->system[i].path, SLOTS_PATH_SIZE);
		if (read_from(own->system[i].path, MOUNT_DIR "/" MANIFEST, &text, &err) == 0 &&
		    update_manifest_parse(buf_span(&text), &manifest, &err) == 0)
			slots->releases[i] = manifest.release;
	}
}

/* Unmounting leaves the last writes in the disk's own cache. */
static int unmount_durably(const char *path, int result, struct error *err)
{
	int r = umount(MOUNT_DIR) < 0 ? -errno : 0;
	cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (r == 0 && (fd < 0 || fsync(fd) < 0))
		r = -errno;
	return result == 0 && r < 0 ? fail(err, r, "write out %s: %s", path, strerror(-r)) : result;
}

/* In place, as GRUB writes it: no table of the file system changes. */
static int overwrite_grubenv(const struct boot_choice *choice, struct error *err)
{
	cleanup_close int fd = open(GRUBENV, O_WRONLY | O_CLOEXEC);
	char block[GRUBENV_BYTES];

	grubenv_format(choice, block);

	int r = fd < 0 ? -errno : pwrite_all(fd, block, sizeof(block), 0);

	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "write the boot loader's variables: %s", strerror(-r)) : 0;
}

static uint64_t number_at(const uint8_t sector[SECTOR_BYTES], size_t offset, size_t size)
{
	struct cursor c = cursor_of(span_of(sector + offset, size));
	uint64_t number = 0;

	cursor_uint(&c, size, &number);
	return number;
}

/* The offsets are those of the BIOS parameter block, which nothing rewrites. */
int slot_clear(int fd, struct error *err)
{
	static uint8_t zeros[FAT_TABLE_SECTORS_MAX * SECTOR_BYTES];
	uint8_t boot[SECTOR_BYTES];
	int r = pread_all(fd, boot, sizeof(boot), 0);

	if (r < 0)
		return fail(err, r, "read the slot: %s", strerror(-r));

	uint64_t first = number_at(boot, 14, 2) * SECTOR_BYTES, tables = number_at(boot, 16, 1);
	uint64_t root_bytes = number_at(boot, 17, 2) * FAT_ENTRY_BYTES;
	uint64_t table_bytes = number_at(boot, 22, 2) * SECTOR_BYTES;
	const uint8_t reserved[] = { boot[21], 0xff, 0xff, 0xff };

	if (number_at(boot, 11, 2) != SECTOR_BYTES || memcmp(boot + 54, "FAT16", 5) != 0 ||
	    first == 0 || tables == 0 || tables > FAT_TABLES_MAX || table_bytes == 0 ||
	    MAX(table_bytes, root_bytes) > sizeof(zeros))
		return fail(
			err, -EINVAL,
			"the slot has lost its FAT16 file system; write the image to the disk again");
	/* The directory goes first, so that nothing can be booted from here on. */
	r = pwrite_all(fd, zeros, root_bytes, (off_t)(first + tables * table_bytes));
	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	for (uint64_t at = first; r == 0 && at < first + tables * table_bytes; at += table_bytes)
		r = pwrite_all(fd, zeros, table_bytes, (off_t)at) ?:
			    pwrite_all(fd, reserved, sizeof(reserved), (off_t)at);
	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "clear the slot: %s", strerror(-r)) : 0;
}

static int put_file(int dir, const char *name, struct span bytes, struct error *err)
{
	cleanup_close int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	int r = fd < 0 ? -errno : write_all(fd, bytes.data, bytes.len);

	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	return r < 0 ? fail(err, r, "write %s to the slot: %s", name, strerror(-r)) : 0;
}

int slot_fill(int dir, struct span update, struct error *err)
{
	struct span parts[UPDATE_PARTS];
	struct update_head head;
	int r = update_head_parse(update, &head, err) ?: update_split(&head, update, parts, err);

	for (uint32_t i = 0; r == 0 && i < head.manifest.part_count; i++)
		r = put_file(dir, i == PART_KERNEL ? UNFINISHED : update_part_names[i], parts[i],
			     err);
	if (r == 0 && renameat(dir, UNFINISHED, dir, update_part_names[PART_KERNEL]) < 0)
		return fail(err, -errno, "name the slot's kernel: %m");
	return r ?: put_file(dir, MANIFEST, head.text, err);
}

static int clear(const char *path, struct error *err)
{
	cleanup_close int fd = open(path, O_RDWR | O_EXCL | O_CLOEXEC);

	return fd < 0 ? fail(err, -errno, "open %s: %m", path) : slot_clear(fd, err);
}

static int fill_mounted(struct span update, struct error *err)
{
	cleanup_close int dir = open(MOUNT_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? fail(err, -errno, "open the slot: %m") : slot_fill(dir, update, err);
}

static int fill(const char *path, int parcel, struct error *err)
{
	cleanup_buf struct buf update = BUF_INIT(UPDATE_BYTES_MAX + 1);
	int r = sealed_read(parcel, &update);

	if (r < 0)
		return fail(err, r, "read the update: %s", strerror(-r));
	if ((r = clear(path, err)) < 0 || (r = mount_fat(path, true, err)) < 0)
		return r;
	return unmount_durably(path, fill_mounted(buf_span(&update), err), err);
}

/* The choice stands whatever happens here, and the next boot tries again. */
static void migrate(void)
{
	cleanup_close int dir = open(STATE_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct error err;

	if (format_migrate(dir, STATE_FORMAT_OLDEST, STATE_FORMAT, &err) < 0)
		log_line("%s", err.text);
}

int slots_obey(const struct slots_order *order, int parcel, struct error *err)
{
	const char *boot = order->paths.boot;
	int r = mount_fat(boot, true, err) ?:
			unmount_durably(boot, overwrite_grubenv(&order->choice, err), err);

	if (r == 0 && order->migrate)
		migrate();
	if (r == 0 && order->fill)
		r = fill(order->paths.system[!slot_index(order->choice.slot)], parcel, err);
	return r;
}
