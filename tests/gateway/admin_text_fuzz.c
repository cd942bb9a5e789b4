/* The input is tried as a request, as a reply, and after its first byte as a reply's body. */
#include "lib/msg/admin.h"
#include "tests/gateway/checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf encoded = TEST_BUF;

	if (size < 1)
		return 0;

	struct admin_reply reply = { data[0] % ADMIN_OUTCOMES, span_of(data + 1, size - 1) };

	check_admin_request(span_of(data, size));
	check_admin_reply(span_of(data, size));
	wire_encode(admin_reply_fields, &reply, &encoded);
	check_admin_reply(buf_span(&encoded));
	return 0;
}
