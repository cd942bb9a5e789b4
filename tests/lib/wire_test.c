/* The wire format, and the cursor and buffer under it. */
#include "lib/msg/wire.h"

#include "lib/util.h"
#include "tests/support/test.h"

struct record {
	uint8_t u8;
	uint16_t u16;
	uint32_t u32;
	uint64_t u64;
	bool flag;
	uint32_t count;
	char text[3];
	struct span strings;
};

static void record_fields(struct wire *w, void *message)
{
	struct record *r = message;

	wire_u8(w, &r->u8);
	wire_u16(w, &r->u16);
	wire_u32(w, &r->u32);
	wire_u64(w, &r->u64);
	wire_bool(w, &r->flag);
	wire_count(w, &r->count, 7);
	WIRE_TEXT(w, r->text);
	wire_strings(w, &r->strings, 2);
}

static const struct record record = {
	1, 0x0302, 0x07060504, 0xff0e0d0c0b0a0908, true, 7, "ab", { (const uint8_t *)"c", 2 },
};
static const uint8_t encoded[] = {
	1, 2, 3, 4, 5, 6, 7, 8, 9,   10,  11, 12, 13, 14, 255, 1,
	7, 0, 0, 0, 2, 0, 0, 0, 'a', 'b', 2,  0,  0,  0,  'c', 0,
};

static void fields_are_little_endian_and_unpadded(void **state)
{
	cleanup_buf struct buf out = BUF_INIT(sizeof(encoded));
	struct record got = { .u8 = 0 };

	(void)state;
	assert_int_equal(wire_decode(record_fields, &got, span_of(encoded, sizeof(encoded))), 0);
	assert_int_equal(got.u64, record.u64);
	assert_ptr_equal(got.strings.data, encoded + 30);
	for (const struct record *r = &record; r; r = r == &got ? NULL : &got) {
		out.len = 0;
		assert_int_equal(wire_encode(record_fields, r, &out), 0);
		assert_int_equal(out.len, sizeof(encoded));
		assert_memory_equal(out.data, encoded, sizeof(encoded));
	}
}

static void each_bad_field_has_its_code(void **state)
{
	static const struct {
		size_t at;
		uint8_t byte;
		int code;
	} cases[] = {
		{ 15, 2, -EBADMSG },	/* neither true nor false */
		{ 16, 8, -EMSGSIZE },	/* count */
		{ 20, 3, -EMSGSIZE },	/* no room for the terminator */
		{ 23, 255, -EMSGSIZE }, /* a length near 2^32 */
		{ 24, 0, -EBADMSG },	/* NUL inside text */
		{ 26, 3, -EMSGSIZE },	/* span */
		{ 31, 'd', -EBADMSG },	/* unterminated string */
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct record got = { .count = 99 };
		uint8_t bad[sizeof(encoded)];

		memcpy(bad, encoded, sizeof(bad));
		bad[cases[i].at] = cases[i].byte;
		assert_int_equal(wire_decode(record_fields, &got, span_of(bad, sizeof(bad))),
				 cases[i].code);
		assert_in_range(got.count, 0, 7);
	}
}

static void failed_encoding_leaves_the_buffer_alone(void **state)
{
	(void)state;
	for (size_t room = 0; room < sizeof(encoded); room++) {
		cleanup_buf struct buf out = BUF_INIT(4 + room);

		buf_put(&out, "kept", 4);
		assert_int_equal(wire_encode(record_fields, &record, &out), -EMSGSIZE);
		assert_int_equal(out.len, 4);
		assert_memory_equal(out.data, "kept", 4);
	}
}

static void cursor_takes_nothing_from_short_input(void **state)
{
	struct cursor c = cursor_of(span_of("a\0bc", 4));
	const char *text;
	struct span span;
	uint64_t number;

	(void)state;
	assert_int_equal(cursor_string(&c, &text), 0);
	assert_string_equal(text, "a");
	assert_int_equal(cursor_string(&c, &text), -EBADMSG);
	assert_int_equal(cursor_uint(&c, 3, &number), -EBADMSG);
	assert_int_equal(cursor_take(&c, SIZE_MAX, &span), -EBADMSG);
	assert_int_equal(cursor_uint(&c, 2, &number), 0);
	assert_int_equal(number, 'b' | 'c' << 8);
	c = cursor_of(span_of(NULL, 0));
	assert_int_equal(cursor_take(&c, 0, &span), 0);
	assert_int_equal(cursor_string(&c, &text), -EBADMSG);
}

static void buffer_acts_as_a_bounded_array(void **state)
{
	uint8_t model[2000], piece[700];
	cleanup_buf struct buf b = BUF_INIT(sizeof(model));
	size_t len = 0;

	(void)state;
	for (int i = 0; i < 1000; i++) {
		size_t n = i % 9 ? random_below(sizeof(piece)) :
				   MIN(b.max - len + i % 2, sizeof(piece));
		bool fits = len + n <= sizeof(model);

		random_fill(piece, n);
		assert_int_equal(buf_put(&b, piece, n), fits ? 0 : -EMSGSIZE);
		if (fits) {
			memcpy(model + len, piece, n);
			len += n;
		}
		n = random_below(3) ? 0 : random_below(len + 1);
		buf_drop(&b, n);
		memmove(model, model + n, len -= n);
		assert_int_equal(b.len, len);
		assert_memory_equal(b.data, model, len);
		assert_in_range(b.capacity, len, 2 * sizeof(model));
	}
	assert_int_equal(buf_reserve(&b, SIZE_MAX), -EMSGSIZE);
}

static void cursor_takes_big_endian_numbers(void **state)
{
	struct cursor c = cursor_of(span_text("\xff\x02\x03\x04\x05\x06"));
	uint32_t number;

	(void)state;
	assert_int_equal(be16_at(c.at), 0xff02);
	assert_int_equal(cursor_be(&c, 4, &number), 0);
	assert_int_equal(number, 0xff020304);
	assert_int_equal(cursor_be(&c, 3, &number), -EBADMSG);
	assert_int_equal(number, 0xff020304);
	assert_int_equal(cursor_be(&c, 2, &number), 0);
	assert_int_equal(number, 0x0506);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_little_endian_and_unpadded),
		cmocka_unit_test(each_bad_field_has_its_code),
		cmocka_unit_test(failed_encoding_leaves_the_buffer_alone),
		cmocka_unit_test(cursor_takes_nothing_from_short_input),
		cmocka_unit_test(buffer_acts_as_a_bounded_array),
		cmocka_unit_test(cursor_takes_big_endian_numbers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
