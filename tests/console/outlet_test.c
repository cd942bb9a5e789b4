#include <fcntl.h>
#include <stdio.h>

#include "init/console/outlet.h"
#include "tests/support/test.h"

#define LINE_BYTES 100
#define LINES (4 * OUTLET_QUEUE_BYTES / LINE_BYTES)

/* A pipe stands for the terminal, which is stuck for as long as nobody reads. */
static FILE *start(struct outlet *outlet)
{
	int ends[2];

	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	assert_int_equal(outlet_start(outlet, ends[1]), 0);
	return fdopen(ends[0], "r");
}

static void put_line(struct outlet *outlet, unsigned int number)
{
	char line[LINE_BYTES + 1];

	snprintf(line, sizeof(line), "%-*u\n", LINE_BYTES - 1, number);
	outlet_put(outlet, span_text(line));
}

/* Every line is either there, in order, or counted by a note in its place. Returns how many were. */
static unsigned int read_lines(FILE *terminal, unsigned int from, unsigned int to)
{
	unsigned int dropped = 0;
	char line[2 * LINE_BYTES];

	while (from < to) {
		assert_non_null(fgets(line, sizeof(line), terminal));

		const char *note = strstr(line, "missed ");
		unsigned int missed = note ? strtoul(note + strlen("missed "), NULL, 10) : 0;

		if (!note)
			assert_int_equal(strtoul(line, NULL, 10), from++);
		from += missed;
		dropped += missed;
	}
	assert_int_equal(from, to);
	return dropped;
}

static void stuck_terminal_loses_only_its_own_lines_and_says_how_many(void **state)
{
	static struct outlet stuck, lively;
	FILE *stuck_end = start(&stuck), *lively_end = start(&lively);

	(void)state;
	for (unsigned int i = 0; i < LINES; i++) {
		put_line(&stuck, i);
		put_line(&lively, i);
		if (i % 100 == 99)
			assert_int_equal(read_lines(lively_end, i - 99, i + 1), 0);
	}
	assert_false(outlet_idle(&stuck));
	assert_in_range(read_lines(stuck_end, 0, LINES), LINES / 4, LINES * 3 / 4 + 1);
	put_line(&stuck, LINES);
	assert_int_equal(read_lines(stuck_end, LINES, LINES + 1), 0);
}

static void terminal_that_pauses_loses_nothing(void **state)
{
	static struct outlet outlet;
	FILE *end = start(&outlet);

	(void)state;
	for (unsigned int i = 0; i < OUTLET_QUEUE_BYTES / LINE_BYTES; i++)
		put_line(&outlet, i);
	assert_int_equal(read_lines(end, 0, OUTLET_QUEUE_BYTES / LINE_BYTES), 0);
}

static void queue_holds_its_limit_and_not_a_byte_more(void **state)
{
	static struct outlet outlet;
	static char text[256 * KIB], line[2 * LINE_BYTES];
	FILE *end = start(&outlet);

	(void)state;
	/* Once its first byte is out, the thread has all of this, and is stuck in it. */
	assert_true(fcntl(outlet.fd, F_SETPIPE_SZ, 1) > 0);
	outlet_put(&outlet, span_of(text, sizeof(text)));
	assert_int_equal(fgetc(end), 0);
	outlet_put(&outlet, span_of(text, sizeof(text)));
	outlet_put(&outlet, span_text("\n"));
	assert_int_equal(fread(text, sizeof(text) - 1, 1, end), 1);
	assert_int_equal(fread(text, sizeof(text), 1, end), 1);
	assert_null(memchr(text, '\n', sizeof(text)));
	assert_non_null(fgets(line, sizeof(line), end));
	assert_contains(line, "missed 1 lines");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stuck_terminal_loses_only_its_own_lines_and_says_how_many),
		cmocka_unit_test(terminal_that_pauses_loses_nothing),
		cmocka_unit_test(queue_holds_its_limit_and_not_a_byte_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
