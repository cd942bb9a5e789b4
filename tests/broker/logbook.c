#include "tests/broker/logbook.h"

#include <assert.h>
#include <signal.h>
#include <sys/resource.h>

#include "lib/msg/store.h"

struct audit logbook;

int logbook_open(void **state)
{
	struct error err;

	return temp_dir_enter(state) ?: audit_open(&logbook, open(".", O_RDONLY | O_CLOEXEC), &err);
}

int logbook_close(void **state)
{
	logbook_set_full(false);
	audit_close(&logbook);
	close_fd(&logbook.dir);
	return temp_dir_leave(state);
}

void logbook_set_full(bool full)
{
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = full ? logbook.bytes + 10 : limit.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

const char *logbook_last(const char *name)
{
	static char value[AUDIT_RECORD_MAX];
	const char *text = text_of("log");

	assert_true(*text);

	const char *before = memrchr(text, '\n', strlen(text) - 1);
	json_t *record = json_loads(before ?: text, 0, NULL);

	assert_non_null(record);
	strcpy(value, json_string_value(json_object_get(record, name)) ?: "absent");
	json_decref(record);
	return value;
}

int check_tail(struct span tail)
{
	char hash[DIGEST_SIZE] = "", expected_hash[DIGEST_SIZE] = "";
	uint64_t seq = 0, expected_seq = 0;
	int r = audit_last_record(tail, &seq, hash);

	for (size_t start = 0, end = 0; start < tail.len; start = ++end) {
		json_int_t number;
		const char *text;

		while (end < tail.len && tail.data[end] != '\n')
			end++;

		json_t *record = json_loadb((const char *)tail.data + start, end - start, 0, NULL);

		if (json_unpack(record, "{sI ss}", "seq", &number, "hash", &text) == 0 &&
		    number > 0 && number < INT64_MAX / 2 && is_digest(text)) {
			expected_seq = number;
			strcpy(expected_hash, text);
		}
		json_decref(record);
	}
	assert(r == (expected_seq ? 0 : -ENOENT));
	assert(seq == expected_seq && strcmp(hash, expected_hash) == 0);
	return r;
}
