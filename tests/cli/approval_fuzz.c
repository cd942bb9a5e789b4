/* Text for an approver, and the notice that a request is held. */
#include "cli/api/reply.h"
#include "tests/cli/exact_laws.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct span pieces[] = { span_text("HTTP/1.1 102 Processing\r\n" HELD_HEADER ": "),
				       span_of(data, size), span_text(HELD_LEFT "5\r\n\r\n") };
	struct reply reply;
	struct error err;
	int r = 0;

	check_exact(span_of(data, size));
	reply_init(&reply, NULL, NULL);
	for (size_t i = 0; r == 0 && i < ARRAY_LEN(pieces); i++)
		r = reply_feed(&reply, pieces[i], &err);
	assert(!reply.approval[0] || approval_id_is_sound(reply.approval));
	reply_done(&reply);
	return 0;
}
