#include "supervisor/report/logs.h"

#include <fcntl.h>

#include "lib/msg/report.h"
#include "lib/storage/log_files.h"
#include "lib/text/plain_text.h"

/* Room for a line's time. */
#define STORED_LINE_SIZE (LOG_LINE_SIZE + 32)

/* Returns the directory, and gives its boot. */
static int open_log(const char *path, uint64_t *boot)
{
	cleanup_close int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int r = dir < 0 ? -errno : log_boot_read(dir, boot);

	return r < 0 ? r : take_fd(&dir);
}

/* The latest on the disk is still the last boot's until the console has moved it aside. */
static int open_previous(uint64_t this_boot)
{
	uint64_t boot = 0;
	int dir = open_log(REPORT_KEPT_LOGS "/" LOG_LATEST, &boot);

	if (dir != -ENOENT && (dir < 0 || boot != this_boot))
		return dir;
	close_fd(&dir);
	return open_log(REPORT_KEPT_LOGS "/" LOG_EARLIER, &boot);
}

static int unreadable(int code, bool previous, struct error *err)
{
	if (code == -ENOENT && previous)
		return fail(err, code,
			    "there is no log of an earlier boot: this is the first with this state "
			    "disk, or the disk is not mounted");
	return fail(err, code, "read the log: %s",
		    code == -EBADMSG ? "it is damaged, or from another version of kiln" :
				       strerror(-code));
}

static int open_wanted(bool previous)
{
	uint64_t boot = 0;
	cleanup_close int current = open_log(REPORT_LOG, &boot);

	return previous && current >= 0 ? open_previous(boot) : take_fd(&current);
}

/* Takes the first of the page's lines. */
static size_t take_line(struct buf *page, char line[STORED_LINE_SIZE])
{
	size_t raw_len = (uint8_t *)memchr(page->data, '\n', page->len) - page->data;
	size_t len = plain_text(line, STORED_LINE_SIZE, span_of(page->data, raw_len));

	buf_drop(page, raw_len + 1);
	return len;
}

int logs_page(const struct logs_query *query, json_t **page, struct error *err)
{
	cleanup_close int dir = open_wanted(query->previous);
	cleanup_buf struct buf text = BUF_INIT(LOG_PAGE_MAX);
	cleanup_json json_t *lines = json_array();
	char line[STORED_LINE_SIZE];
	uint64_t cursor = query->after;
	int r = dir < 0 ? dir : log_read_page(dir, &cursor, &text);

	while (r == 0 && text.len > 0)
		if (json_array_append_new(lines, json_stringn(line, take_line(&text, line))) < 0)
			r = -ENOMEM;
	if (r == 0 && !(*page = json_pack("{s:O,s:I}", "lines", lines, "next", (json_int_t)cursor)))
		r = -ENOMEM;
	return r < 0 ? unreadable(r, query->previous, err) : 0;
}

int logs_whole(bool previous, struct buf *out, struct error *err)
{
	cleanup_close int dir = open_wanted(previous);
	cleanup_buf struct buf text = BUF_INIT(LOG_PAGE_MAX);
	char line[STORED_LINE_SIZE];
	uint64_t cursor = 0;
	int r = MIN(dir, 0);

	/* Counted, since a log may grow as fast as it is read. */
	for (int i = 0; r == 0 && i < LOG_FIRST_PARTS + LOG_LAST_PARTS; i++) {
		r = log_read_page(dir, &cursor, &text);
		while (r == 0 && text.len > 0)
			r = buf_put(out, line, take_line(&text, line)) ?: buf_put(out, "\n", 1);
	}
	return r < 0 ? unreadable(r, previous, err) : 0;
}
