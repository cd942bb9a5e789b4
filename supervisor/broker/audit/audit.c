#include "supervisor/broker/audit/audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "lib/audit/scan.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/msg/key_msg.h"
#include "lib/msg/store.h"
#include "lib/text/json_time.h"

#define LOG_NAME "log"
#define TAIL_BYTES (4 * AUDIT_RECORD_MAX)
#define HASH_FORMAT ",\"hash\":\"%s\"}\n"
#define HASH_ROOM (sizeof(HASH_FORMAT) + DIGEST_SIZE)

static int read_record(struct span line, uint64_t *seq, char hash[DIGEST_SIZE])
{
	json_t *record = json_loadb((const char *)line.data, line.len, 0, NULL);
	const char *text = json_string_value(json_object_get(record, "hash"));
	json_int_t number = json_integer_value(json_object_get(record, "seq"));
	bool whole = text && is_digest(text) && number > 0 && number < AUDIT_SEQ_MAX;

	if (whole) {
		*seq = number;
		memcpy(hash, text, DIGEST_SIZE);
	}
	json_decref(record);
	return whole ? 0 : -ENOENT;
}

int audit_last_record(struct span tail, uint64_t *seq, char hash[DIGEST_SIZE])
{
	while (tail.len > 0) {
		const uint8_t *before = memrchr(tail.data, '\n', tail.len - 1);
		size_t start = before ? (size_t)(before + 1 - tail.data) : 0;

		if (read_record(span_of(tail.data + start, tail.len - start), seq, hash) == 0)
			return 0;
		tail.len = start;
	}
	return -ENOENT;
}

/* Records that cannot be read may have been shipped, so their numbers are never used again. */
static int resume_from_damaged(struct audit *a, int fd, uint64_t size)
{
	struct audit_scan scan = { .fd = -1 };
	uint64_t whole_bytes = 0;
	struct audit_line line;
	bool has_lost = false;
	struct span text;
	int r;

	audit_scan_start(&scan, fd, size);
	while ((r = audit_scan_next(&scan, &text)) > 0) {
		has_lost |= scan.unreadable;
		if (!audit_line_parse(text, &line))
			continue;
		a->last_seq = line.seq;
		memcpy(a->last_hash, line.hash, DIGEST_SIZE);
		whole_bytes = scan.offset - scan.bytes.len;
		has_lost = false;
	}
	audit_scan_done(&scan);
	if (r == 0 && has_lost)
		a->last_seq += (size - whole_bytes) / HASH_ROOM;
	return r ?: whole_bytes < size;
}

/* Returns 1 if the file's last line is unfinished, 0 if not, or a negative errno. */
static int resume_from(struct audit *a, int fd)
{
	cleanup_buf struct buf tail = BUF_INIT(TAIL_BYTES);
	off_t size = lseek(fd, 0, SEEK_END);

	if (size < 0 || lseek(fd, size - MIN(size, (off_t)TAIL_BYTES), SEEK_SET) < 0)
		return -errno;

	int r = read_all(fd, &tail);

	a->bytes = size;
	if (r < 0)
		return r == -EIO ? resume_from_damaged(a, fd, size) : r;
	audit_last_record(buf_span(&tail), &a->last_seq, a->last_hash);
	return tail.len > 0 && tail.data[tail.len - 1] != '\n';
}

static int open_log(const struct audit *a)
{
	cleanup_close int fd = openat(a->dir, LOG_NAME, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC,
				      0600);

	return fd < 0 || fsync(a->dir) < 0 ? -errno : take_fd(&fd);
}

static int rotate(struct audit *a)
{
	char from[AUDIT_NAME_SIZE], to[AUDIT_NAME_SIZE];

	if (fdatasync(a->fd) < 0)
		return -errno;
	/* With no "log", an earlier try got as far as moving them all. */
	for (int age = AUDIT_OLD_FILES; age > 0 && faccessat(a->dir, LOG_NAME, F_OK, 0) == 0; age--)
		if (renameat(a->dir, audit_file_name(age - 1, from), a->dir,
			     audit_file_name(age, to)) < 0 &&
		    errno != ENOENT)
			return -errno;

	cleanup_close int fresh = open_log(a);

	if (fresh < 0 || dup3(fresh, a->fd, O_CLOEXEC) < 0)
		return fresh < 0 ? fresh : -errno;
	a->bytes = 0;
	return 0;
}

/*
 * Nothing can be added to a last block that cannot be read. Any other error starts no new file, or a
 * failing disk would soon have dropped all the old ones.
 */
static bool ends_in_damage(const struct audit *a, int write_result)
{
	char last;

	if (write_result != -EIO || a->bytes == 0 ||
	    pread(a->fd, &last, 1, (off_t)a->bytes - 1) >= 0)
		return false;
	log_line("the end of the audit log cannot be read, so it goes on in a new file");
	return true;
}

static int attach(struct audit *a)
{
	char name[AUDIT_NAME_SIZE];
	cleanup_close int previous = openat(a->dir, audit_file_name(1, name), O_RDONLY | O_CLOEXEC);
	cleanup_close int fd = open_log(a);

	if (fd < 0)
		return fd;
	/* Just after a rotation, the last record is in the file before. */
	if (previous >= 0)
		resume_from(a, previous);

	int r = resume_from(a, fd);

	a->fd = take_fd(&fd);
	/* What a power cut tore is kept, as a line of its own. */
	if (r > 0 && (r = write_all(a->fd, "\n", 1)) == 0)
		a->bytes++;
	if (ends_in_damage(a, r))
		r = rotate(a);
	if (r < 0)
		close_fd(&a->fd);
	return r;
}

static int note_trouble(struct audit *a, int r, struct error *err)
{
	a->trouble.text[0] = '\0';
	if (r < 0) {
		fail(err, r, "the audit log cannot be %s: %s", a->fd < 0 ? "opened" : "written",
		     strerror(-r));
		a->trouble = *err;
	}
	return r;
}

int audit_open(struct audit *a, int dir, struct error *err)
{
	*a = (struct audit){
		.dir = dir,
		.fd = -1,
		.file_bytes_max = AUDIT_FILE_BYTES,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.written = PTHREAD_COND_INITIALIZER,
	};
	return note_trouble(a, attach(a), err);
}

void audit_close(struct audit *a)
{
	close_fd(&a->fd);
}

void *audit_sync_forever(void *audit)
{
	struct audit *a = audit;

	for (;;) {
		pthread_mutex_lock(&a->lock);
		while (!a->unsynced)
			pthread_cond_wait(&a->written, &a->lock);
		pthread_mutex_unlock(&a->lock);

		/* Others join it meanwhile, and the request that it records is out of the way. */
		usleep(AUDIT_SYNC_MS * 1000 * 3 / 4);
		pthread_mutex_lock(&a->lock);
		a->unsynced = false;
		pthread_mutex_unlock(&a->lock);
		if (fdatasync(a->fd) < 0)
			__atomic_store_n(&a->sync_error, -errno, __ATOMIC_RELAXED);
	}
	return NULL;
}

/* A command or a path may have a minted key in it, and whoever reads the log could then use that. */
static void hide_keys(char *line)
{
	const size_t len = strlen(KEY_PREFIX);

	/* This precedes every run, and strcasestr() is slow. A line starts with a longer text. */
	for (char *at = line + len; (at = strchr(at, KEY_PREFIX[len - 1]));) {
		at++;
		if (strncasecmp(at - len, KEY_PREFIX, len) == 0 &&
		    strspn(at, "0123456789abcdefABCDEF") >= KEY_DIGITS)
			memset(at, '*', KEY_DIGITS);
	}
}

/* Returns the line's length. */
static int format_line(const struct audit *a, json_t *fields, char *line, char hash[DIGEST_SIZE])
{
	json_t *record = json_pack("{si sI so}", "v", AUDIT_VERSION, "seq",
				   (json_int_t)a->last_seq + 1, "time", json_time(realtime_ms()));
	size_t room = AUDIT_RECORD_MAX - HASH_ROOM, len = 0;

	/* ASCII only, so that reading the log cannot drive a terminal. */
	if (json_object_update(record, fields) == 0)
		len = json_dumpb(record, line, room, JSON_COMPACT | JSON_ENSURE_ASCII);
	json_decref(record);
	if (len == 0 || len > room)
		return len == 0 ? -ENOMEM : -EMSGSIZE;
	line[--len] = '\0'; /* the closing brace */
	hide_keys(line);
	audit_hash(a->last_hash, span_of(line, len), hash);
	return (int)len + snprintf(line + len, HASH_ROOM, HASH_FORMAT, hash);
}

static int append(struct audit *a, const char *line, size_t len, bool synced)
{
	int r = __atomic_exchange_n(&a->sync_error, 0, __ATOMIC_RELAXED);

	if (r == 0 && a->bytes + len > a->file_bytes_max)
		r = rotate(a);
	if (r < 0)
		return r;
	r = write_all(a->fd, line, len);
	if (ends_in_damage(a, r))
		r = rotate(a) ?: write_all(a->fd, line, len);
	if (r == 0 && synced && fdatasync(a->fd) < 0)
		r = -errno;
	if (r < 0) {
		(void)!ftruncate(a->fd, (off_t)a->bytes);
		return r;
	}
	a->bytes += len;
	pthread_mutex_lock(&a->lock);
	a->unsynced = true;
	pthread_cond_signal(&a->written);
	pthread_mutex_unlock(&a->lock);
	return 0;
}

static int add_record(struct audit *a, json_t *fields, bool synced)
{
	static char line[AUDIT_RECORD_MAX];
	char hash[DIGEST_SIZE];
	int r = a->fd < 0 ? attach(a) : 0;
	int len = r < 0 ? r : format_line(a, fields, line, hash);

	r = len < 0 ? len : append(a, line, len, synced);
	if (r < 0)
		return r;
	a->last_seq++;
	a->last_bytes = len;
	memcpy(a->last_hash, hash, sizeof(hash));
	return 0;
}

int audit_record(struct audit *a, json_t *fields, struct error *err)
{
	return note_trouble(a, add_record(a, fields, false), err);
}

int audit_record_synced(struct audit *a, json_t *fields, struct error *err)
{
	return note_trouble(a, add_record(a, fields, true), err);
}
