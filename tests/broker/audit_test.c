#include <mbedtls/sha256.h>
#include <sched.h>
#include <sys/syscall.h>

#include "lib/audit/chain.h"
#include "lib/audit/scan.h"
#include "lib/clock.h"
#include "lib/text/hex.h"
#include "tests/broker/logbook.h"

static struct error err;
static int failing_fd = -1;

/* Replaces the real one, so that a disk can fail. */
int fdatasync(int fildes)
{
	errno = EIO;
	return fildes == failing_fd ? -1 : 0;
}

#define BLOCK 4096

/* A block with a wrong checksum, as btrfs treats it. */
static struct {
	ino_t inode;
	off_t at;
	bool fails_every_write;
} damage;

static bool has_damage(int fd, struct stat *st)
{
	return damage.inode && fstat(fd, st) == 0 && S_ISREG(st->st_mode) &&
	       st->st_ino == damage.inode;
}

/* Returns how much of it may be read, or -1. */
static ssize_t readable(int fd, size_t len, off_t at)
{
	struct stat st;

	if (!has_damage(fd, &st) || at >= MIN(st.st_size, damage.at + BLOCK))
		return (ssize_t)len;
	errno = EIO;
	return at < damage.at ? MIN((ssize_t)len, damage.at - at) : -1;
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
	ssize_t len = readable(fd, nbytes, offset);

	return len < 0 ? -1 : syscall(SYS_pread64, fd, buf, len, offset);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
	ssize_t len = readable(fd, nbytes, lseek(fd, 0, SEEK_CUR));

	return len < 0 ? -1 : syscall(SYS_read, fd, buf, len);
}

ssize_t write(int fd, const void *buf, size_t n)
{
	struct stat st;

	if (!has_damage(fd, &st) || (!damage.fails_every_write && st.st_size >= damage.at + BLOCK))
		return syscall(SYS_write, fd, buf, n);
	errno = EIO;
	return -1;
}

static int record_in(struct audit *a, const char *note)
{
	json_t *fields = json_pack("{ss}", "note", note);
	int r = audit_record(a, fields, &err);

	json_decref(fields);
	return r;
}

static void record(int count)
{
	while (count-- > 0)
		assert_int_equal(record_in(&logbook, "a note"), 0);
}

static void restart(void)
{
	audit_close(&logbook);
	assert_int_equal(audit_open(&logbook, logbook.dir, &err), 0);
}

struct chain {
	json_int_t seq;
	char hash[DIGEST_SIZE];
	int torn;
};

/* Verifies a file as an auditor would, going on from the file before. */
static void follow(struct chain *chain, const char *path)
{
	cleanup_free char *text = strdup(text_of(path));
	static char covered[2 * AUDIT_RECORD_MAX];
	uint8_t sum[32];

	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
		json_t *parsed = json_loads(line, 0, NULL);

		assert_non_null(rest);
		chain->torn += !parsed;
		if (!parsed)
			continue;

		int len = sprintf(covered, "%s%.*s", chain->hash,
				  (int)(strstr(line, ",\"hash\":") - line), line);

		mbedtls_sha256((uint8_t *)covered, len, sum, 0);
		hex_encode(chain->hash, sum, sizeof(sum));
		assert_string_equal(json_string_value(json_object_get(parsed, "hash")),
				    chain->hash);
		assert_int_equal(json_integer_value(json_object_get(parsed, "seq")), ++chain->seq);
		assert_int_equal(json_integer_value(json_object_get(parsed, "v")), 1);
		json_decref(parsed);
	}
}

static void assert_log_holds(int records, int torn)
{
	struct chain chain = { .seq = 0 };

	follow(&chain, "log");
	assert_int_equal(chain.seq, records);
	assert_int_equal(chain.torn, torn);
}

static void chain_goes_on_across_restarts(void **state)
{
	(void)state;
	restart();
	record(2);
	restart();
	/* More than a restart reads back. */
	record(4000);
	assert_true(stat_of("log").st_size > (off_t)(4 * AUDIT_RECORD_MAX));
	restart();
	record(1);
	assert_log_holds(4003, 0);
	assert_int_equal(stat_of("log").st_mode, S_IFREG | 0600);
	assert_string_equal(strptime(logbook_last("time"), "%FT%T.", &(struct tm){ 0 }) + 3, "Z");
}

static void tail_torn_at_any_byte_is_kept_and_the_chain_goes_on(void **state)
{
	(void)state;
	record(1);

	off_t first = stat_of("log").st_size;

	record(1);

	cleanup_free char *whole = strdup(text_of("log"));
	off_t size = (off_t)strlen(whole);

	for (off_t cut = first + 1; cut < size; cut++) {
		bool only_line_end = cut == size - 1;

		assert_int_equal(ftruncate(logbook.fd, first), 0);
		assert_int_equal(write_all(logbook.fd, whole + first, cut - first), 0);
		restart();
		record(1);
		assert_memory_equal(text_of("log"), whole, cut);
		assert_log_holds(2 + only_line_end, !only_line_end);
	}
}

static void rotation_keeps_the_chain_and_drops_only_the_oldest(void **state)
{
	struct chain chain = { .seq = 0 };
	char name[16];

	(void)state;
	record(2);
	logbook.file_bytes_max = logbook.bytes + 2; /* two records, with two-digit numbers too */
	follow(&chain, "log");
	record(2 * (AUDIT_OLD_FILES + 1));
	assert_int_equal(count_entries("."), AUDIT_OLD_FILES + 1);
	for (int age = AUDIT_OLD_FILES; age >= 0; age--) {
		snprintf(name, sizeof(name), age ? "log.%d" : "log", age);
		follow(&chain, name);
		assert_in_range(stat_of(name).st_size, 1, logbook.file_bytes_max);
	}
	assert_int_equal(chain.seq, 2 * (AUDIT_OLD_FILES + 2));
}

static void restart_in_the_middle_of_a_rotation_goes_on_from_the_file_before(void **state)
{
	struct chain chain = { .seq = 0 };

	(void)state;
	record(2);
	assert_int_equal(rename("log", "log.1"), 0);
	restart();
	record(1);
	follow(&chain, "log.1");
	follow(&chain, "log");
	assert_int_equal(chain.seq, 3);
}

static void failed_write_leaves_no_trace(void **state)
{
	(void)state;
	record(1);
	logbook_set_full(true);

	int r = record_in(&logbook, "lost");

	logbook_set_full(false);
	assert_int_equal(r, -EFBIG);
	assert_contains(err.text, "the audit log cannot be written");
	record(1);
	assert_log_holds(2, 0);
}

static void record_is_one_ascii_line_within_its_limit(void **state)
{
	static char note[AUDIT_RECORD_MAX + 1];
	const char *wild = "\n\x1b[2J\xc2\x9b\"}";
	size_t len = AUDIT_RECORD_MAX;

	(void)state;
	memset(note, 'x', len);
	while (record_in(&logbook, note) == -EMSGSIZE)
		note[--len] = '\0';
	assert_in_range(stat_of("log").st_size, AUDIT_RECORD_MAX - 16, AUDIT_RECORD_MAX);
	assert_int_equal(record_in(&logbook, wild), 0);
	assert_string_equal(logbook_last("note"), wild);
	assert_null(strpbrk(text_of("log"), "\x1b\x9b"));
	assert_log_holds(2, 0);
}

static void damaged_tails_give_their_last_whole_record(void **state)
{
	int found = 0;

	(void)state;
	record(3);

	const char *whole = text_of("log");
	size_t len = strlen(whole);
	cleanup_free uint8_t *tail = malloc(len);

	assert_int_equal(check_tail(span_of(NULL, 0)), -ENOENT);
	for (int round = 0; round < 500; round++) {
		size_t start = random_below(len);

		memcpy(tail, whole, len);
		for (int hits = random_below(4); hits > 0; hits--)
			tail[random_below(len)] = random_below(2) ? '\n' : random_below(256);
		found += check_tail(span_of(tail + start, len - start)) == 0;
	}
	assert_in_range(found, 100, 400);
}

static void record_is_synced_unasked_and_a_failed_sync_refuses_the_next(void **state)
{
	static struct audit synced; /* its thread never ends */
	uint64_t deadline_ms = monotonic_ms() + 60000;
	pthread_t thread;

	(void)state;
	assert_int_equal(audit_open(&synced, logbook.dir, &err), 0);
	failing_fd = synced.fd;
	assert_int_equal(pthread_create(&thread, NULL, audit_sync_forever, &synced), 0);
	assert_int_equal(record_in(&synced, "first"), 0);
	while (!__atomic_load_n(&synced.sync_error, __ATOMIC_RELAXED) &&
	       monotonic_ms() < deadline_ms)
		sched_yield();
	assert_int_equal(record_in(&synced, "second"), -EIO);
	assert_log_holds(1, 0);
}

static void log_that_cannot_be_opened_is_tried_again_and_the_chain_goes_on(void **state)
{
	(void)state;
	record(2);
	audit_close(&logbook);
	assert_int_equal(rename("log", "aside"), 0);
	assert_int_equal(mkdir("log", 0700), 0);
	assert_int_equal(audit_open(&logbook, logbook.dir, &err), -EISDIR);
	assert_int_equal(record_in(&logbook, "lost"), -EISDIR);
	assert_contains(logbook.trouble.text, "cannot be opened");
	assert_int_equal(rmdir("log") ?: rename("aside", "log"), 0);
	record(1);
	assert_string_equal(logbook.trouble.text, "");
	assert_log_holds(3, 0);
}

/* It has over two blocks of records, and the last cannot be read. */
static void damage_the_end(void)
{
	damage.inode = 0;
	do
		record(1);
	while (logbook.bytes < 2 * BLOCK + 1000);
	damage.at = (off_t)2 * BLOCK;
	damage.inode = stat_of("log").st_ino;
}

static void assert_verify_names_the_damage(void)
{
	static struct audit_chain chain;
	struct audit_scan scan = { .fd = -1 };
	char name[AUDIT_NAME_SIZE];
	struct span text;

	chain = (struct audit_chain){ .records = 0 };
	for (int age = 1; age >= 0; age--) {
		cleanup_close int fd = open(audit_file_name(age, name), O_RDONLY);

		audit_scan_start(&scan, fd, stat_of(name).st_size);
		while (audit_scan_next(&scan, &text) > 0)
			scan.unreadable ? audit_chain_add_unreadable(&chain) :
					  audit_chain_add(&chain, text);
	}
	audit_scan_done(&scan);
	damage.inode = 0;
	assert_int_equal(chain.last.seq, logbook.last_seq);
	assert_int_equal(chain.fault_count, 2);
	assert_contains(chain.faults[0].text, "the disk cannot read what follows record");
	assert_contains(chain.faults[1].text, "are missing");
}

static void log_whose_end_cannot_be_read_goes_on_in_a_new_file(void **state)
{
	struct chain chain = { .seq = 0 };

	(void)state;
	damage_the_end();
	record(2);
	assert_verify_names_the_damage();
	follow(&chain, "log.1");
	follow(&chain, "log");
	assert_int_equal(chain.seq, logbook.last_seq);
}

static void restart_after_damage_uses_no_number_again(void **state)
{
	(void)state;
	damage_the_end();

	uint64_t used = logbook.last_seq;

	restart();
	restart();
	assert_in_range(logbook.last_seq, used, 2 * used);
	record(2);
	assert_int_equal(count_entries("."), 2);
	assert_verify_names_the_damage();
}

static void disk_that_fails_only_writes_drops_no_old_file(void **state)
{
	(void)state;
	damage_the_end();
	damage.at += BLOCK;
	damage.fails_every_write = true;

	int r = record_in(&logbook, "lost");

	damage.inode = 0;
	damage.fails_every_write = false;
	assert_int_equal(r, -EIO);
	assert_int_equal(count_entries("."), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		logbook_test(chain_goes_on_across_restarts),
		logbook_test(tail_torn_at_any_byte_is_kept_and_the_chain_goes_on),
		logbook_test(rotation_keeps_the_chain_and_drops_only_the_oldest),
		logbook_test(restart_in_the_middle_of_a_rotation_goes_on_from_the_file_before),
		logbook_test(failed_write_leaves_no_trace),
		logbook_test(log_whose_end_cannot_be_read_goes_on_in_a_new_file),
		logbook_test(restart_after_damage_uses_no_number_again),
		logbook_test(disk_that_fails_only_writes_drops_no_old_file),
		logbook_test(record_is_one_ascii_line_within_its_limit),
		logbook_test(damaged_tails_give_their_last_whole_record),
		logbook_test(record_is_synced_unasked_and_a_failed_sync_refuses_the_next),
		logbook_test(log_that_cannot_be_opened_is_tried_again_and_the_chain_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
