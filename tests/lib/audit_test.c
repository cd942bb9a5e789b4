/* Reading and checking the audit log's files. */
#include "lib/audit/reader.h"
#include "tests/lib/audit_check.h"
#include "tests/support/temp_dir.h"

/* In the format of the first release, with hashes that another program has made. */
static const char first_release[] =
	"{\"v\":1,\"seq\":1,\"time\":\"2031-05-04T13:05:07.250Z\",\"tenant\":\"dev\",\"action\":\"run\",\"command\":\"caf\\u00E9\""
	",\"hash\":\"b81026d05f4b21eade7e2f36c63e17c1f7f10a4274fec5ebc0e35b83b9ffd887\"}\n"
	"{\"v\":1,\"seq\":2,\"time\":\"2031-05-04T13:05:08.000Z\",\"tenant\":\"dev\",\"action\":\"expire\""
	",\"hash\":\"e037cffea88f75645ae35a0ba2f0ffdc34a4d0fb979e34f65ed9b226f8781b73\"}\n";

static struct buf text = { .max = 16 * MIB };
static struct audit_anchor last;
static struct audit_chain chain;

static void begin(uint64_t seq)
{
	text.len = 0;
	last = (struct audit_anchor){ .seq = seq };
}

static void put(const char *words)
{
	assert_int_equal(buf_put(&text, words, strlen(words)), 0);
}

static void add_records(size_t count, uint32_t padding_max)
{
	static char line[AUDIT_RECORD_MAX];

	while (count-- > 0) {
		snprintf(line, sizeof(line), AUDIT_LINE_START "%llu,\"x\":\"%*s\"",
			 (unsigned long long)++last.seq, (int)random_below(padding_max + 1), "");
		audit_hash(last.hash, span_text(line), last.hash);
		put(line);
		put(",\"hash\":\"");
		put(last.hash);
		put("\"}\n");
	}
}

/* Of the lines of the text, in the order that their digits give. */
static const char *fault_of(const char *order, struct audit_anchor anchor,
			    struct audit_anchor newest)
{
	struct cursor rest = cursor_of(buf_span(&text));
	struct span lines[10], end;

	for (size_t i = 1; rest.left > 0; i++) {
		cursor_take(&rest, (const uint8_t *)memchr(rest.at, '\n', rest.left) - rest.at,
			    &lines[i]);
		cursor_take(&rest, 1, &end);
	}
	lines[0] = span_text("{\"v\":1,\"seq\":3,\"tor");
	chain = (struct audit_chain){ .anchor = anchor };
	for (; *order; order++)
		audit_chain_add(&chain, lines[*order - '0']);
	audit_chain_end(&chain, &newest);
	return chain.fault_count > 0 ? chain.faults[0].text : "none";
}

static void log_of_the_first_release_is_intact(void **state)
{
	const struct audit_anchor none = { 0 };

	(void)state;
	begin(0);
	put(first_release);
	assert_string_equal(fault_of("12", none, none), "none");
	assert_int_equal(chain.records, 2);
}

static void each_fault_is_named(void **state)
{
	struct audit_anchor none = { 0 }, second;

	(void)state;
	begin(0);
	add_records(2, 9);
	second = last;
	add_records(3, 9);
	assert_string_equal(fault_of("12345", second, last), "none");
	assert_string_equal(fault_of("120345", none, last), "none");
	assert_int_equal(chain.torn_lines, 1);
	assert_string_equal(fault_of("345", none, last), "none");
	assert_string_equal(fault_of("12045", none, none), "record 3 is missing");
	assert_string_equal(fault_of("15", none, none), "records 2 to 4 are missing");
	assert_string_equal(fault_of("12234", none, none), "record 2 comes after record 2");
	assert_contains(fault_of("1234", none, last), "does not end with record 5");
	assert_contains(fault_of("1234", last, none), "ends before record 5");
	assert_contains(fault_of("345", second, none), "now starts at 3");
	second.hash[0] ^= 1;
	assert_contains(fault_of("12345", second, none), "2 is not the one that was expected");
}

static void change_of_any_byte_is_found(void **state)
{
	(void)state;
	begin(0);
	add_records(3, 20);

	size_t len = text.len;

	add_records(1, 20);
	assert_int_equal(check_log(buf_span(&text), 0), 0);
	/* The first record can only go missing unseen, as it does at a rotation. */
	for (size_t i = (const uint8_t *)memchr(text.data, '\n', len) - text.data + 1; i < len - 1;
	     i++) {
		uint8_t change = 1 + random_below(255);

		text.data[i] ^= change;
		assert_true(check_log(buf_span(&text), 2) > 0);
		text.data[i] ^= change;
	}
}

static void anchor_is_a_number_and_a_hash(void **state)
{
	static const char *const bad[] = {
		"0:%s",	 "-1:%s",    ":%s",   "1%s",
		"1:%s0", "1:%.63sg", " 1:%s", "99999999999999999999:%s"
	};
	const char *hash = "ABCDEF0123456789abcdef0123456789abcdef0123456789abcdef0123456789";
	struct audit_anchor anchor;
	char given[128];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		snprintf(given, sizeof(given), bad[i], hash);
		assert_false(audit_anchor_parse(given, &anchor));
	}
	snprintf(given, sizeof(given), "12:%s", hash);
	assert_true(audit_anchor_parse(given, &anchor) && anchor.seq == 12 &&
		    anchor.hash[0] == 'a');
}

static void write_log(const char *name)
{
	cleanup_close int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);

	assert_int_equal(write_all(fd, text.data, text.len), 0);
	text.len = 0;
}

static void expect_records(struct audit_reader *r, uint64_t from, uint64_t to)
{
	struct span line;

	for (uint64_t seq = from; seq <= to; seq++) {
		assert_int_equal(audit_reader_next(r, &line), 1);
		assert_int_equal(r->seq, seq);
	}
	assert_int_equal(audit_reader_next(r, &line), 0);
}

static void reader_starts_anywhere_among_long_and_torn_lines(void **state)
{
	static const char *const names[] = { "log.2", "log.1", "log" };
	cleanup_close int dir = open(".", O_RDONLY);
	struct audit_reader r;

	(void)state;
	begin(10);
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		for (int run = 0; run < 5; run++) {
			add_records(20, run == 2 ? 40 * KIB : 300);
			for (uint32_t n = run == 3 ? 9 * KIB : random_below(3); n > 0; n--)
				put("{\"v\":1,\"seq\":1,\"torn\":  ");
			put("\n");
		}
		write_log(names[i]);
	}
	for (int round = 0; round < 25; round++) {
		uint64_t after = round < 2 ? round * 110 : random_below(last.seq + 1);

		audit_reader_init(&r, dir, after);
		expect_records(&r, MAX(after, 10) + 1, last.seq);
		audit_reader_done(&r);
	}
}

static void reader_follows_through_rotations_and_a_line_that_is_taken_back(void **state)
{
	cleanup_close int dir = open(".", O_RDONLY);
	struct audit_reader r;

	(void)state;
	begin(0);
	audit_reader_init(&r, dir, 0);
	expect_records(&r, 1, 0);
	add_records(2, 9);

	off_t whole = (off_t)text.len;

	put(AUDIT_LINE_START "3,\"no room");
	write_log("log");
	expect_records(&r, 1, 2);
	assert_int_equal(truncate("log", whole), 0);
	add_records(1, 9);
	write_log("log");
	assert_int_equal(rename("log", "log.2"), 0);
	add_records(1, 9);
	write_log("log.1");
	write_log("log");
	expect_records(&r, 3, 4);
	add_records(1, 9);
	write_log("log");
	expect_records(&r, 5, 5);
	audit_reader_done(&r);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(log_of_the_first_release_is_intact),
		cmocka_unit_test(each_fault_is_named),
		cmocka_unit_test(change_of_any_byte_is_found),
		cmocka_unit_test(anchor_is_a_number_and_a_hash),
		temp_dir_test(reader_starts_anywhere_among_long_and_torn_lines),
		temp_dir_test(reader_follows_through_rotations_and_a_line_that_is_taken_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
