#include "init/disks/boot_config.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/linux/fw_cfg.h"
#include "lib/linux/mounts.h"
#include "lib/log.h"

#define CONFIG_FILE "kiln.yaml"
#define CIDATA_FILE "user-data"
#define MOUNT_DIR "/run/boot-config"
#define ENTRIES_MAX 1024
#define HINTS_MAX 4

/* Past the bound the rest is left unread, and the parser refuses the text for its size. */
static int read_text(int fd, const char *where, struct buf *text, struct error *err)
{
	int r = 1;

	while (r > 0 && text->len < text->max)
		r = buf_read(text, fd, text->max - text->len);
	if (r < 0)
		return fail(err, r, "read the configuration from %s: %s. Write it again.", where,
			    strerror(-r));
	log_line("the boot configuration is from %s", where);
	return 1;
}

static bool looks_meant(const char *name)
{
	static const char *const parts[] = { ".yaml",	 ".yml",     "kiln.y",
					     "user-dat", "user_dat", "userdata" };

	/* macOS leaves such a file beside each one that it writes. */
	if (strncmp(name, "._", 2) == 0)
		return false;
	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		if (strcasestr(name, parts[i]))
			return true;
	return false;
}

static void hint(DIR *dir, const char *name, const char *where)
{
	const struct dirent *entry;

	for (int seen = 0, hints = 0;
	     seen < ENTRIES_MAX && hints < HINTS_MAX && (entry = readdir(dir)); seen++)
		if (looks_meant(entry->d_name)) {
			log_line("%s has a file %s, which is not read. "
				 "If it is the configuration, call it %s.",
				 where, entry->d_name, name);
			hints++;
		}
}

static void dir_close(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

int boot_config_read(const char *path, const char *name, const char *where, struct buf *text,
		     struct error *err)
{
	__attribute__((cleanup(dir_close))) DIR *dir = opendir(path);
	cleanup_close int fd =
		dir ? openat(dirfd(dir), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
	struct stat st;

	if (dir && fd < 0 && errno == ENOENT) {
		hint(dir, name, where);
		return 0;
	}
	if (fd < 0 && errno != ELOOP)
		return fail(err, -errno, "open %s on %s: %m. Write it again.", name, where);
	if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return fail(err, -EINVAL, "%s on %s is not a regular file. Replace it with one.",
			    name, where);
	return read_text(fd, where, text, err);
}

static int read_partition(const struct partition *partition, const char *type, const char *what,
			  const char *name, struct buf *text, struct error *err)
{
	const struct mount_point point = { partition->path, MOUNT_DIR, type,
					   MS_RDONLY | MOUNT_INERT, NULL };
	char where[2 * DEVICE_PATH_SIZE];
	int r = mount_all(&point, 1, err);

	snprintf(where, sizeof(where), "%s %s", what, partition->path);
	if (r < 0)
		return fail(err, r, "%s cannot be read as %s: %s. Write it again.", where, type,
			    strerror(-r));
	r = boot_config_read(MOUNT_DIR, name, where, text, err);
	umount(MOUNT_DIR);
	return r;
}

/* Returns how many there are, counting no further than two. */
static int find_cidata(const struct inventory *inventory, const struct disk *two[2])
{
	int count = 0;

	for (size_t i = 0; i < inventory->count && count < 2; i++)
		if (inventory->disks[i].cidata_type)
			two[count++] = &inventory->disks[i];
	return count;
}

static int read_cidata(struct inventory *inventory, struct buf *text, struct error *err)
{
	const struct disk *two[2];
	int count, r;

	do
		count = find_cidata(inventory, two);
	while (count == 0 && !inventory_settled(inventory) &&
	       inventory_wait(inventory, DISK_WAIT_MS));
	if (count == 0)
		return 0;
	if (count == 2)
		return fail(err, -ENOTUNIQ,
			    "both %s and %s are labelled cidata. Detach one of them.",
			    two[0]->cidata.path, two[1]->cidata.path);
	r = read_partition(&two[0]->cidata, two[0]->cidata_type, "the cidata drive", CIDATA_FILE,
			   text, err);
	if (r == 0)
		log_line("the cidata drive %s has no file " CIDATA_FILE, two[0]->cidata.path);
	return r;
}

int boot_config_find(struct inventory *inventory, const struct disk *own, struct buf *text,
		     enum config_source *source, struct error *err)
{
	cleanup_close int given = fw_cfg_open("config");
	enum config_source tried = SOURCE_FW_CFG;
	int r = given < 0 ? 0 : read_text(given, "fw_cfg", text, err);

	if (r == 0) {
		tried = SOURCE_CIDATA;
		r = read_cidata(inventory, text, err);
	}
	if (r == 0 && own && partition_exists(&own->boot)) {
		tried = SOURCE_BOOT_PARTITION;
		r = read_partition(&own->boot, "vfat", "the boot partition", CONFIG_FILE, text,
				   err);
	}
	if (r == 0) {
		tried = SOURCE_INITRAMFS;
		r = boot_config_read("/", CONFIG_FILE, "the initramfs", text, err);
	}
	*source = r > 0 ? tried : SOURCE_NONE;
	if (r < 0)
		buf_drop(text, text->len);
	return MIN(r, 0);
}
