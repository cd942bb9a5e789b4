#include "lib/storage/log_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "lib/file.h"

#define BOOT_PREFIX "kiln-log 1 "
#define BOOT_SIZE (sizeof(BOOT_PREFIX) + 17)
#define NUMBER_DIGITS_MAX 8
#define TIME_SIZE 96
/* A cursor is a place in the log times this, plus a mark of its boot that is never 0. */
#define CURSOR_MARKS 65536

static bool is_part(const char *name, uint64_t *number)
{
	size_t digits = strspn(name, "0123456789");

	*number = strtoull(name, NULL, 10);
	return digits > 0 && digits <= NUMBER_DIGITS_MAX && !name[digits] &&
	       (name[0] != '0' || digits == 1);
}

static DIR *listing_of(int dir)
{
	cleanup_close int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		take_fd(&fd);
	return listing;
}

/* When there are too many, the oldest that is not one of the first gives way. */
static void parts_add(struct log_parts *parts, uint64_t number)
{
	uint64_t all[ARRAY_LEN(parts->numbers) + 1];
	size_t at = parts->count, count = parts->count + 1;

	memcpy(all, parts->numbers, parts->count * sizeof(all[0]));
	for (; at > 0 && all[at - 1] > number; at--)
		all[at] = all[at - 1];
	all[at] = number;
	parts->count = 0;
	for (size_t i = 0; i < count; i++)
		if (all[i] < LOG_FIRST_PARTS || count - i <= LOG_LAST_PARTS)
			parts->numbers[parts->count++] = all[i];
}

static bool parts_hold(const struct log_parts *parts, uint64_t number)
{
	for (size_t i = 0; i < parts->count; i++)
		if (parts->numbers[i] == number)
			return true;
	return false;
}

int log_parts_list(int dir, struct log_parts *parts)
{
	DIR *listing = listing_of(dir);
	uint64_t number;

	*parts = (struct log_parts){ .count = 0 };
	if (!listing)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (is_part(entry->d_name, &number) && !parts_hold(parts, number))
			parts_add(parts, number);
	closedir(listing);
	return 0;
}

int log_parts_prune(int dir, const struct log_parts *keep)
{
	DIR *listing = listing_of(dir);
	uint64_t number;
	int r = 0;

	if (!listing)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (is_part(entry->d_name, &number) && !parts_hold(keep, number) &&
		    unlinkat(dir, entry->d_name, 0) < 0)
			r = -errno;
	closedir(listing);
	return r;
}

static int open_in(int dir, const char *name, int flags)
{
	int fd = openat(dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);

	return fd < 0 ? -errno : fd;
}

int log_part_open(int dir, uint64_t number, int flags)
{
	char name[24];

	snprintf(name, sizeof(name), "%" PRIu64, number);
	return open_in(dir, name, flags);
}

int log_boot_read(int dir, uint64_t *boot)
{
	char line[BOOT_SIZE];
	int r = file_read_line(dir, LOG_BOOT_FILE, line, sizeof(line));

	if (r < 0)
		return r == -EMSGSIZE ? -EBADMSG : r;
	if (!line[0])
		return -ENOENT;
	if (strncmp(line, BOOT_PREFIX, strlen(BOOT_PREFIX)) != 0 ||
	    strspn(line + strlen(BOOT_PREFIX), "0123456789abcdef") != 16)
		return -EBADMSG;
	*boot = strtoull(line + strlen(BOOT_PREFIX), NULL, 16);
	return 0;
}

int log_boot_write(int dir, uint64_t boot)
{
	cleanup_close int fd = open_in(dir, LOG_BOOT_FILE, O_WRONLY | O_CREAT | O_TRUNC);
	char line[BOOT_SIZE];
	int len = snprintf(line, sizeof(line), BOOT_PREFIX "%016" PRIx64 "\n", boot);
	int r = fd < 0 ? fd : write_all(fd, line, len);

	return r == 0 && fdatasync(fd) < 0 ? -errno : r;
}

static int writer_open(struct log_writer *w, uint64_t number)
{
	cleanup_close int file = log_part_open(w->dir, number, O_RDWR | O_CREAT | O_APPEND);
	struct log_parts parts;
	char last = '\n';

	if (file < 0)
		return file;

	off_t bytes = lseek(file, 0, SEEK_END);

	/* A writer that was killed may have left half a line. */
	if (bytes < 0 || (bytes > 0 && pread(file, &last, 1, bytes - 1) < 0) ||
	    (last != '\n' && write(file, "\n", 1) < 0))
		return -errno;
	close_fd(&w->file);
	*w = (struct log_writer){ w->dir, take_fd(&file), number, bytes + (last != '\n') };
	return log_parts_list(w->dir, &parts) ?: log_parts_prune(w->dir, &parts);
}

int log_writer_init(struct log_writer *w, int dir)
{
	struct log_parts parts;
	uint64_t boot;
	int r = log_boot_read(dir, &boot);

	*w = (struct log_writer){ .dir = dir, .file = -1 };
	/* The number is no secret, and the first line must not wait for entropy. */
	if (r < 0)
		r = getrandom(&boot, sizeof(boot), GRND_INSECURE) < 0 ? -errno :
									log_boot_write(dir, boot);
	if (r < 0 || (r = log_parts_list(dir, &parts)) < 0)
		return r;
	return writer_open(w, parts.count > 0 ? parts.numbers[parts.count - 1] : 0);
}

void log_writer_done(struct log_writer *w)
{
	close_fd(&w->file);
}

int log_writer_add(struct log_writer *w, uint64_t time_ms, const char *text)
{
	char line[TIME_SIZE + LOG_LINE_SIZE];
	time_t seconds = (time_t)(time_ms / 1000);
	struct tm t = {};
	int r = 0;

	gmtime_r(&seconds, &t);

	size_t len = snprintf(line, sizeof(line), "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ %.*s\n",
			      t.tm_year + 1900, t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min,
			      t.tm_sec, (int)(time_ms % 1000), LOG_LINE_SIZE - 1, text);

	if (w->bytes + len > LOG_PART_BYTES && (r = writer_open(w, w->number + 1)) < 0)
		return r;
	w->bytes += len;
	return write_all(w->file, line, len);
}

/* The whole lines that start at from or later, which borrow text. */
static int read_lines(int dir, uint64_t number, size_t from, struct buf *text, struct span *lines)
{
	cleanup_close int file = log_part_open(dir, number, O_RDONLY);
	int r = file < 0 ? file : read_all(file, text);

	*lines = span_of(NULL, 0);
	/* One that is gone was dropped just now, and one that is too long is read up to the bound. */
	if (r < 0 && r != -ENOENT && r != -EMSGSIZE)
		return r;
	while (from > 0 && from < text->len && text->data[from - 1] != '\n')
		from++;
	while (text->len > from && text->data[text->len - 1] != '\n')
		text->len--;
	if (text->len > from)
		*lines = span_of(text->data + from, text->len - from);
	return 0;
}

int log_read_page(int dir, uint64_t *cursor, struct buf *out)
{
	struct log_parts parts;
	uint64_t boot = 0;
	int r;

	/* The list comes first: a file that has a successor in it will not grow after it is read. */
	if ((r = log_boot_read(dir, &boot)) < 0 || (r = log_parts_list(dir, &parts)) < 0)
		return r;

	uint64_t mark = boot % (CURSOR_MARKS - 1) + 1;
	uint64_t place = *cursor % CURSOR_MARKS == mark ? *cursor / CURSOR_MARKS : 0;
	uint64_t first = place / LOG_PART_BYTES, expected = first;

	for (size_t i = 0; i < parts.count; i++) {
		cleanup_buf struct buf text = BUF_INIT(LOG_PART_BYTES);
		uint64_t number = parts.numbers[i];
		size_t from = number == first ? place % LOG_PART_BYTES : 0;
		struct span lines;

		if (number < first)
			continue;
		if ((r = read_lines(dir, number, from, &text, &lines)) < 0)
			return r;
		if (lines.len == 0) {
			expected += number == expected && text.len > 0;
			continue;
		}
		if (number != expected)
			r = buf_put(out, LOG_GAP_NOTE "\n", sizeof(LOG_GAP_NOTE));
		if (r < 0 || (r = buf_put(out, lines.data, lines.len)) < 0)
			return r;
		place = number * LOG_PART_BYTES + text.len;
		break;
	}
	*cursor = place * CURSOR_MARKS + mark;
	return 0;
}
