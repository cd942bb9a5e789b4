#include "cli/dev/dev_image.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>

#include "cli/api/dev_dir.h"
#include "cli/local/own_path.h"
#include "lib/util.h"

#define FILE_PATH_SIZE (PATH_MAX + NAME_MAX + 1)
#define READ_BYTES (64 * KIB)

static int find_directory(char image[PATH_MAX], struct error *err)
{
	static const char *const parts[] = { "kernel", "initramfs", DEV_DISK, DEV_DISK_ID };
	const char *wanted = getenv("KILN_IMAGE");
	char self[PATH_MAX], path[FILE_PATH_SIZE];

	if (!wanted || !wanted[0]) {
		int r = own_path(self);

		if (r < 0)
			return fail(err, r, "cannot find this program's path: %s; set KILN_IMAGE",
				    strerror(-r));
		snprintf(path, sizeof(path), "%s/image", dirname(dirname(self)));
		wanted = path;
	}
	if (!realpath(wanted, image))
		return fail(err, -errno,
			    "no image in %s: %m; build one with `make`, or set KILN_IMAGE", wanted);
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		snprintf(path, sizeof(path), "%s/%s", image, parts[i]);
		if (access(path, R_OK) < 0)
			return fail(
				err, -errno,
				"cannot read %s: %m; build the image with `make`, or set KILN_IMAGE",
				path);
	}
	return 0;
}

static int hash_file(struct sha256 *sha, const char *image, const char *name, struct error *err)
{
	char path[FILE_PATH_SIZE], bytes[READ_BYTES];
	ssize_t n = -1;

	snprintf(path, sizeof(path), "%s/%s", image, name);

	cleanup_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	while (fd >= 0 && (n = read(fd, bytes, sizeof(bytes))) > 0)
		sha256_add(sha, bytes, n);
	return n < 0 ? fail(err, -errno, "cannot read %s: %m", path) : 0;
}

int dev_image_find(struct dev_image *image, struct error *err)
{
	struct sha256 sha;
	int r = find_directory(image->path, err);

	sha256_init(&sha);
	r = r ?: hash_file(&sha, image->path, "kernel", err);
	r = r ?: hash_file(&sha, image->path, "initramfs", err);
	sha256_finish(&sha, image->id);
	return r;
}
