#include "init/disks/format.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/storage/state_format.h"
#include "lib/util.h"

#define NAME "format"
#define DRAFT "format.new"
#define COMMAND_LINE_SIZE 4096

int format_check(int dir, uint32_t oldest, uint32_t newest, struct error *err)
{
	char text[16] = "", *end;

	file_read_line(dir, NAME, text, sizeof(text));

	unsigned long format = strtoul(text, &end, 10);

	if (*end || format < oldest || format > newest)
		return fail(err, -EINVAL,
			    "the state disk has format \"%s\", and this release reads format %u. "
			    "Boot the release that wrote it, or a later one.",
			    text, newest);
	return (int)format;
}

int format_migrate(int dir, uint32_t oldest, uint32_t newest, struct error *err)
{
	int format = format_check(dir, oldest, newest, err);

	if (format < 0 || (uint32_t)format == newest)
		return MIN(format, 0);

	cleanup_close int fd = openat(dir, DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	char text[16];
	int len = snprintf(text, sizeof(text), "%u\n", newest);
	int r = fd < 0 ? -errno : write_all(fd, text, len);

	if (r == 0 && (fsync(fd) < 0 || renameat(dir, DRAFT, dir, NAME) < 0))
		r = -errno;
	r = r ?: file_commit(dir);
	if (r < 0)
		return fail(err, r, "migrate the state to format %u: %s", newest, strerror(-r));
	log_line("the state is migrated from format %d to %u", format, newest);
	return 0;
}

/* In doubt it is: a state that is migrated too soon leaves no way back. */
static bool is_on_trial(void)
{
	char words[COMMAND_LINE_SIZE];

	return file_read_line(AT_FDCWD, "/proc/cmdline", words, sizeof(words)) < 0 ||
	       strstr(words, " kiln_trial=");
}

int format_open(int dir, struct error *err)
{
	int format = format_check(dir, STATE_FORMAT_OLDEST, STATE_FORMAT, err);

	if (format < 0 || format == STATE_FORMAT || is_on_trial())
		return MIN(format, 0);
	return format_migrate(dir, STATE_FORMAT_OLDEST, STATE_FORMAT, err);
}
