#include <stdio.h>

#include "tests/lib/tree_stream_check.h"
#include "tests/support/test.h"

#define END(count) "{'type':'end','entries':" #count "}\n"
#define SAMPLE                                                                         \
	"{'path':'d','type':'directory','mode':448,'mtime_ns':-1}\n"                   \
	"{'path':'d/a\\n','type':'file','mode':420,'mtime_ns':1790000000123456789,"    \
	"'size':3}\n\r\n{"                                                             \
	"{'path':{'base64':'/w=='},'type':'symlink','target':{'base64':'Li4v/g=='}}\n" \
	"{'path':'...','type':'removed'}\n" END(4)

static struct error err;

static struct span quoted(const char *text)
{
	static char json[2 * TREE_LINE_MAX];

	for (size_t i = 0; i <= strlen(text); i++)
		json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
	return span_text(json);
}

/* The text has ' for ", as has the copy, which is NULL for a stream that is refused. */
static void expect(enum tree_form form, const char *text, const char *copy)
{
	cleanup_buf struct buf out = BUF_INIT(GIB);
	int r = copy_tree_stream(form, quoted(text), 5, &out, &err);

	if ((r == 0) != (copy != NULL) || (copy && !span_equal(buf_span(&out), quoted(copy))))
		fail_msg("%.200s: %d, %s, %.*s", text, r, err.text, (int)out.len, out.data);
}

static void every_type_and_any_name_come_through_exactly(void **state)
{
	(void)state;
	expect(TREE_PUSH, SAMPLE, SAMPLE);
	expect(TREE_PUSH, END(0), END(0));
}

static void a_cut_stream_is_never_whole(void **state)
{
	(void)state;
	for (size_t len = 0; len < strlen(SAMPLE); len++)
		assert_int_equal(check_tree_stream(TREE_PUSH, span_of(quoted(SAMPLE).data, len), 1),
				 -EBADMSG);
}

static void a_stream_may_be_written_by_hand(void **state)
{
	(void)state;
	expect(TREE_PUSH,
	       "\xef\xbb\xbf{'type':'file','path':'a','size':1,'mode':null}\r\nx\r\n\r\n"
	       " { 'entries': 1, 'type': 'end' }\r\n\n",
	       "{'path':'a','type':'file','mode':420,'size':1}\nx" END(1));
}

static void a_pull_may_lack_bytes_have_new_fields_or_fail(void **state)
{
	(void)state;
	expect(TREE_MANIFEST,
	       "{'path':'a','type':'file','size':9,'new':1}\n{'path':'b','type':'other'}\n"
	       "{'type':'end','entries':2,'generation':7}\n",
	       "{'path':'a','type':'file','mode':420,'size':9}\n{'path':'b','type':'other'}\n"
	       "{'type':'end','entries':2,'generation':7}\n");
	expect(TREE_PULL, "{'path':'a','type':'removed'}\n" END(1), NULL);
	expect(TREE_PULL, "{'type':'error','message':'why'}\n" END(0), NULL);
	assert_string_equal(err.text, "why");
}

static void a_bad_entry_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "'type':'removed','path':'/a'", "relative" },
		{ "'type':'removed','path':'a/'", "relative" },
		{ "'type':'removed','path':'a//b'", "relative" },
		{ "'type':'removed','path':'.'", "relative" },
		{ "'type':'removed','path':'a/../b'", "relative" },
		{ "'type':'removed','path':{'base64':'Li4='}", "relative" },
		{ "'type':'removed','path':{'base64':'YQBi'}", "no NUL" },
		{ "'type':'removed','path':''", "path must be" },
		{ "'type':'removed','path':'a','path':'b'", "duplicate" },
		{ "'type':'removed','path':'a','size':0", "no field \"size\"" },
		{ "'type':'other','path':'a'", "the type must be" },
		{ "'type':'symlink','path':'a'", "target must be" },
		{ "'type':'file','path':'a'", "needs a size" },
		{ "'type':'file','path':'a','size':-1", "size must be" },
		{ "'type':'directory','path':'a','mode':4096", "mode must be" },
		{ "'type':'directory','path':'a','mtime_ns':1.5", "mtime_ns must be" },
		{ "'type':'end','entries':1", "must count the 0" },
		{ "'type':'end'", "must count the 0" },
		{ "'type':'end','entries':0", "follows the end mark" },
	};
	char text[256];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		snprintf(text, sizeof(text), "{%s}\n" END(1), cases[i][0]);
		expect(TREE_PUSH, text, NULL);
		assert_contains(err.text, cases[i][1]);
	}
}

/* A path of so many names of that length, and a last one. */
static int read_path(int names, int len, int last_len)
{
	cleanup_buf struct buf text = BUF_INIT(GIB);

	buf_put(&text, quoted("{'type':'removed','path':'").data, 26);
	for (int i = 0; i < names * (len + 1) + last_len; i++)
		buf_put(&text, i < names * (len + 1) && i % (len + 1) == len ? "/" : "a", 1);

	struct span end = quoted("'}\n" END(1));

	buf_put(&text, end.data, end.len);
	return check_tree_stream(TREE_PUSH, buf_span(&text), 1000);
}

static void each_limit_holds_and_no_sooner(void **state)
{
	struct cursor in = cursor_of(span_text("{\"type\":\"removed\",\"path\":\"a\"}\n"
					       "{\"type\":\"removed\",\"path\":\"a\"}\n"));
	struct tree_reader reader;
	struct span data;

	(void)state;
	assert_int_equal(read_path(0, 0, NAME_MAX), 0);
	assert_int_equal(read_path(0, 0, NAME_MAX + 1), -EINVAL);
	assert_int_equal(read_path(TREE_NAMES_MAX - 1, 1, 1), 0);
	assert_int_equal(read_path(TREE_NAMES_MAX, 1, 1), -EINVAL);
	assert_int_equal(read_path(40, 99, 95), 0);
	assert_int_equal(read_path(40, 99, 96), -EINVAL);
	assert_int_equal(read_path(0, 0, TREE_LINE_MAX), -EMSGSIZE);
	tree_reader_init(&reader, TREE_PUSH);
	reader.entries = TREE_ENTRIES_MAX - 1;
	assert_int_equal(tree_read(&reader, &in, &data, &err), TREE_GOT_ENTRY);
	assert_int_equal(tree_read(&reader, &in, &data, &err), -E2BIG);
	tree_reader_done(&reader);
}

static void damage_is_refused_or_read_alike_however_it_is_split(void **state)
{
	uint8_t bytes[sizeof(SAMPLE) - 1];
	int accepted = 0;

	(void)state;
	for (int round = 0; round < 3000; round++) {
		memcpy(bytes, quoted(SAMPLE).data, sizeof(bytes));
		for (uint32_t i = random_below(2); i < 2; i++)
			bytes[random_below(sizeof(bytes))] = round % 2 ?
								     random_below(256) :
								     "./\n\"019"[random_below(7)];
		accepted += check_tree_stream(TREE_PUSH, span_of(bytes, sizeof(bytes)),
					      1 + random_below(40)) == 0;
	}
	assert_in_range(accepted, 10, 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_type_and_any_name_come_through_exactly),
		cmocka_unit_test(a_cut_stream_is_never_whole),
		cmocka_unit_test(a_stream_may_be_written_by_hand),
		cmocka_unit_test(a_pull_may_lack_bytes_have_new_fields_or_fail),
		cmocka_unit_test(a_bad_entry_is_refused_with_its_cause),
		cmocka_unit_test(each_limit_holds_and_no_sooner),
		cmocka_unit_test(damage_is_refused_or_read_alike_however_it_is_split),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
