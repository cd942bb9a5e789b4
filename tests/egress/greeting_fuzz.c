/* The input is laid over a valid ClientHello, from where its first byte says; and is tried alone. */
#include "supervisor/egress/greeting.h"
#include "tests/egress/bench.h"

static void check(struct span bytes)
{
	enum greeting half = greeting_of(span_of(bytes.data, bytes.len / 2));
	char name[HOST_NAME_SIZE], again[HOST_NAME_SIZE];
	struct error err;

	assert_true(half == GREETING_UNSURE || half == greeting_of(bytes));
	if (greeting_is_ssh(bytes) > 0)
		assert_int_equal(greeting_of(bytes), GREETING_OTHER);
	if (greeting_server_name(bytes, name, &err) < 0 || !name[0])
		return;
	assert_int_equal(host_name_parse(span_text(name), again, &err), 0);
	assert_string_equal(name, again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf hello = BUF_INIT(KIB);

	if (size < 1)
		return 0;
	check(span_of(data, size));
	bench_hello(&hello, (const char *[]){ "a.test", NULL }, 8, 50);

	size_t at = data[0] % hello.len;

	memcpy(hello.data + at, data + 1, MIN(size - 1, hello.len - at));
	check(buf_span(&hello));
	return 0;
}
