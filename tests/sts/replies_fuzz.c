/* The input as a whole answer, and within each part of a sound one. */
#include "tests/sts/replies_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const frames[] = { "|", ASSUMED("|"), REFUSED("|"),
					      "{\"AccessKeyId\":\"a\",\"SecretAccessKey\":|}" };

	for (size_t i = 0; i < ARRAY_LEN(frames); i++) {
		cleanup_buf struct buf text = BUF_INIT(size + KIB);
		const char *gap = strchr(frames[i], '|');

		buf_put(&text, frames[i], gap - frames[i]);
		buf_put(&text, data, size);
		buf_put(&text, gap + 1, strlen(gap + 1));
		check_reply(buf_span(&text));
	}
	return 0;
}
