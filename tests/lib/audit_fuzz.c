/* The input is a log. Bytes 1 to 3 stand for a record's parts, which chance would not find. */
#include "lib/audit/msg.h"
#include "tests/lib/audit_check.h"

static const char *const pieces[] = {
	[1] = AUDIT_LINE_START,
	[2] = ",\"hash\":\"0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\"}",
	[3] = AUDIT_LINE_START "7,\"action\":\"run\"",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	cleanup_buf struct buf log = BUF_INIT(AUDIT_RECORD_MAX - 2);
	cleanup_free char *text = strndup((const char *)data, size);
	struct audit_question question;
	struct audit_answer answer;
	struct audit_anchor anchor;

	for (size_t i = 0; i < size; i++) {
		const char *piece = data[i] < ARRAY_LEN(pieces) ? pieces[data[i]] : NULL;
		struct span bytes = piece ? span_text(piece) : span_of(data + i, 1);

		buf_put(&log, bytes.data, bytes.len);
	}
	check_log(buf_span(&log), size);
	assert(!audit_anchor_parse(text, &anchor) || strlen(anchor.hash) == DIGEST_SIZE - 1);
	wire_decode(audit_question_fields, &question, span_of(data, size));
	wire_decode(audit_answer_fields, &answer, span_of(data, size));
	return 0;
}
